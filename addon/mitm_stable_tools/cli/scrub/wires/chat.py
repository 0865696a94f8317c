from collections import defaultdict
from collections.abc import Iterator

from ....core.jsontext import Object, object_at, parse_object
from ....core.request.schema import UNKNOWN
from ....core.wires.chat.assembler import Assembler, ChatCall, calls_in
from .shape import StreamedCall, WireShape


class ChatShape(WireShape):
    words = frozenset(
        """
        model messages tools tool_choice parallel_tool_calls stream stream_options
        include_usage max_tokens max_completion_tokens temperature top_p n stop user_id
        response_format json_schema json_object schema metadata store reasoning
        reasoning_effort effort enabled disabled thinking clear_thinking enable_thinking
        chat_template_kwargs thinking_blocks signature reasoning_content developer tool
        image_url url detail tool_calls tool_call_id function choices delta message
        finish_reason length content_filter logprobs created system_fingerprint code
        chat.completion chat.completion.chunk prompt_tokens completion_tokens
        total_tokens prompt_cache_hit_tokens prompt_cache_miss_tokens cached_tokens
        prompt_tokens_details completion_tokens_details reasoning_tokens chat
        completions
        """.split()  # noqa: SIM905
    )
    numbers = frozenset(
        """
        max_tokens max_completion_tokens temperature top_p n created error.code usage.*
        choices.index choices.delta.tool_calls.index choices.message.tool_calls.index
        messages.tool_calls.index
        """.split()  # noqa: SIM905
    )
    ids = frozenset(["id", "tool_call_id"])
    images = frozenset(["url", "image_url"])
    arguments = frozenset(["arguments"])

    def calls(self, events: list[Object], names: set[str]) -> Iterator[StreamedCall]:
        schemas = dict.fromkeys(names, UNKNOWN)
        assemblers: dict[str, Assembler] = defaultdict(lambda: Assembler(schemas))
        pieces: dict[ChatCall, list[Object]] = defaultdict(list)
        for event in events:
            for choice, delta in calls_in(event, "delta"):
                if call := assemblers[str(choice.get("index"))].add(delta):
                    pieces[call].append(object_at(delta, "function"))
        for call, functions in pieces.items():
            yield StreamedCall(
                call.name,
                [(function, "name") for function in functions],
                [(function, "arguments") for function in functions],
                cumulative=call.maybe_cumulative and parse_object(call.text) is None,
            )
