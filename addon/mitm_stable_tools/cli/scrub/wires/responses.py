from collections import defaultdict
from collections.abc import Iterator

from ....core.jsontext import Object
from .shape import Piece, StreamedCall, WireShape


class ResponsesShape(WireShape):
    words = frozenset(
        """
        model input instructions tools tool_choice parallel_tool_calls stream store
        max_output_tokens temperature top_p metadata previous_response_id reasoning
        effort summary summary_text encrypted_content developer image_url detail call_id
        function additional_tools namespace functions custom message function_call
        function_call_output output input_text output_text input_image reasoning_text
        tool_search tool_search_call tool_search_output execution client server
        response responses item item_id part delta status completed incomplete failed
        in_progress output_index content_index sequence_number created_at completed_at
        annotations logprobs code total_tokens input_tokens_details cached_tokens
        output_tokens_details reasoning_tokens
        response.created response.in_progress response.completed response.incomplete
        response.failed response.output_item.added response.output_item.done
        response.content_part.added response.content_part.done
        response.output_text.delta response.output_text.done
        response.reasoning_text.delta response.reasoning_text.done
        response.function_call_arguments.delta response.function_call_arguments.done
        """.split()  # noqa: SIM905
    )
    numbers = frozenset(
        """
        max_output_tokens temperature top_p created_at completed_at usage.*
        output_index content_index sequence_number response.usage.* response.created_at
        response.completed_at response.temperature response.top_p
        response.max_output_tokens
        """.split()  # noqa: SIM905
    )
    ids = frozenset(["id", "call_id", "item_id"])
    images = frozenset(["image_url"])
    arguments = frozenset(["arguments"])

    def calls(self, events: list[Object], names: set[str]) -> Iterator[StreamedCall]:
        pieces: dict[str, list[Piece]] = defaultdict(list)
        for event in events:
            if event.get("type") == "response.function_call_arguments.delta":
                pieces[str(event.get("output_index"))].append((event, "delta"))
        for each in pieces.values():
            yield StreamedCall("", [], each)
