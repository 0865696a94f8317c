from collections import defaultdict
from collections.abc import Iterator

from ....core.jsontext import Object, object_at
from .shape import Piece, StreamedCall, WireShape


class MessagesShape(WireShape):
    words = frozenset(
        """
        model messages tools tool_choice any tool custom stream max_tokens temperature
        top_p top_k metadata user_id thinking redacted_thinking signature adaptive
        enabled disabled budget_tokens output_config effort input input_schema tool_use
        tool_result tool_use_id is_error image source data base64 media_type url
        image/png image/jpeg image/gif image/webp message message_start message_delta
        message_stop content_block content_block_start content_block_delta
        content_block_stop ping delta text_delta thinking_delta signature_delta
        input_json_delta partial_json stop_reason stop_sequence end_turn
        cache_read_input_tokens cache_creation_input_tokens anthropic
        """.split()  # noqa: SIM905
    )
    numbers = frozenset(
        """
        max_tokens temperature top_p top_k thinking.budget_tokens index usage.*
        message.usage.*
        """.split()  # noqa: SIM905
    )
    ids = frozenset(["id", "tool_use_id"])
    images = frozenset(["url", "data"])
    arguments = frozenset(["input"])

    def calls(self, events: list[Object], names: set[str]) -> Iterator[StreamedCall]:
        pieces: dict[str, list[Piece]] = defaultdict(list)
        for event in events:
            delta = object_at(event, "delta")
            if "partial_json" in delta:
                pieces[str(event.get("index"))].append((delta, "partial_json"))
        for each in pieces.values():
            yield StreamedCall("", [], each)
