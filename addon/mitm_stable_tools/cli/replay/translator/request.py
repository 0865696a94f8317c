"""Whether all of a request's history arrived: its texts, calls, results and images."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ....core.jsontext import loads, parse_object, spell
from ....explain.difference import changed_lines
from ..check import Remark
from ..stand_in.prompt import SYSTEM_PROMPT, Kind, Passage, Prompt
from .arguments import meaning
from .text import Arrived, Line, lines_of
from .tools import Counterparts

_MEDIA = ("image", "image_url", "input_image", "document", "file", "input_file")
_CACHE_MARK = b'"cache_control"'
_OPENING = 12  # characters by which we know a line that arrived changed

type Pairs = dict[Passage, Passage]  # of each sent call, the one that arrived


def remarks(sent: Prompt, arrived: Prompt, tools: Counterparts) -> Iterator[Remark]:
    calls = _paired_calls(sent, arrived, tools)
    yield from _about_calls(sent, arrived, calls)
    yield from _about_texts(sent, arrived, calls)
    yield from _about_media(sent, arrived)
    yield from _notes(sent, arrived)


def _paired_calls(sent: Prompt, arrived: Prompt, tools: Counterparts) -> Pairs:
    """By name and arguments, since a translator may make ids of its own."""
    alike: dict[tuple[str, str], list[Passage]] = defaultdict(list)
    for call in arrived.of(Kind.CALL):
        for key in _readings(call):
            alike[key].append(call)
    renamed = {tool.full_name: came.full_name for tool, came in tools.items()}
    pairs: Pairs = {}
    taken: set[Passage] = set()
    for call in sent.of(Kind.CALL):
        names = dict.fromkeys([renamed.get(call.speaker, call.speaker), call.speaker])
        arguments = meaning(call.text)
        free = [each for name in names for each in alike[name, arguments]]
        free = [each for each in free if each not in taken]
        if free:
            pairs[call] = min(free, key=lambda each: each.call_id != call.call_id)
            taken.add(pairs[call])
    return pairs


def _readings(call: Passage) -> Iterator[tuple[str, str]]:
    """A translator with a wrapper of its own has a name and arguments as arguments."""
    yield call.speaker, meaning(call.text)
    inner = sorted((parse_object(call.text) or {}).values(), key=_is_text)
    if len(inner) == 2 and _is_text(inner[1]) and isinstance(inner[0], dict):
        yield inner[1], meaning(spell(inner[0]))


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _about_calls(sent: Prompt, arrived: Prompt, calls: Pairs) -> Iterator[Remark]:
    by_id = {call.call_id: call for call in arrived.of(Kind.CALL)}
    for call in sent.of(Kind.CALL):
        came = calls.get(call)
        if came is None:
            other = by_id.get(call.call_id)
            instead = f"{other.speaker} {other.text}" if other else ""
            what = f"the call of {call.speaker} in {call.place} did not arrive as sent"
            lines = changed_lines(f"{call.speaker} {call.text}", instead)
            yield Remark("loss", what, lines)
        elif call.result and not came.result:
            what = f"{_named(call)} did not arrive, as the answer to its call"
            yield Remark("loss", what, changed_lines(call.result.text, ""))


def _about_texts(sent: Prompt, arrived: Prompt, calls: Pairs) -> Iterator[Remark]:
    """A result may move into a message, and a message into a result.

    But a result that stands under another call is lost.
    """
    of_results: list[Line] = []
    beside_results: list[str] = []
    for call, came in calls.items():
        if call.result and came.result:
            result = Arrived(came.result.parts)
            of_results += result.take(lines_of(call.result.parts, call))
            beside_results += result.rest
    of_messages = [
        line
        for passage in sent.of(Kind.SYSTEM, Kind.TEXT)
        for line in lines_of(passage.parts, passage)
    ]
    messages = Arrived(passage.text for passage in arrived.of(Kind.SYSTEM, Kind.TEXT))
    missing = messages.take(of_messages)
    missing = Arrived(beside_results).take(missing) + messages.take(of_results)

    for passage, lines in groupby(missing, key=lambda line: line.owner):
        assert isinstance(passage, Passage)
        texts = [line.text for line in lines]
        if passage.result and (answer := calls[passage].result):
            shown = changed_lines(passage.result.text, answer.text)
        else:
            instead = [_likely_remains(text, messages.rest) for text in texts]
            shown = changed_lines("\n".join(texts), "\n".join(instead))
        yield Remark("loss", f"{_named(passage)} did not arrive whole", shown)


def _named(passage: Passage) -> str:
    if passage.result:
        return f"the result of {passage.speaker} in {passage.result.place}"
    if passage.place == SYSTEM_PROMPT:
        return passage.place
    return f"the content of {passage.place} ({passage.speaker})"


def _likely_remains(text: str, rest: list[str]) -> str:
    opening = text.strip()[:_OPENING]
    return next((line for line in rest if line.strip().startswith(opening)), "")


def _about_media(sent: Prompt, arrived: Prompt) -> Iterator[Remark]:
    if not sent.of(Kind.ATTACHMENTS):
        return
    came = spell(loads(arrived.body))
    for part in _media_in(loads(sent.body).get(sent.wire.history)):
        # Its longest string is its data or its address, in any wire's form.
        data = max(_strings_in(part), key=len).rpartition("base64,")[2]
        if spell(data)[1:-1] not in came:
            what = "an image or a file did not arrive"
            yield Remark("loss", what, changed_lines(spell(part), ""))


def _media_in(content: Any) -> Iterator[Any]:
    for part in content if isinstance(content, list) else ():
        if isinstance(part, dict) and part.get("type") in _MEDIA:
            yield {key: part[key] for key in part if key != "cache_control"}
        elif isinstance(part, dict):
            yield from _media_in(part.get("content") or part.get("output"))


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(inner)


def _notes(sent: Prompt, arrived: Prompt) -> Iterator[Remark]:
    thoughts = lines_of(passage.text for passage in sent.of(Kind.REASONING))
    came = Arrived(passage.text for passage in arrived.of(Kind.REASONING, Kind.TEXT))
    if came.take(thoughts):
        yield Remark("note", "earlier reasoning was not passed back to the provider")

    # Some providers of Messages cache only up to such a mark.
    had_marks = _CACHE_MARK in sent.body and sent.wire.name == "messages"
    if had_marks and arrived.wire is sent.wire and _CACHE_MARK not in arrived.body:
        yield Remark("note", "the cache_control marks were dropped")

    first, *later = sent.of(Kind.SYSTEM)
    top = arrived.of(Kind.SYSTEM)[0].text
    texts = [passage.parts[0].strip() for passage in later]
    if any(text in top and text not in first.text for text in texts):
        yield Remark("note", "later system messages were moved into the system prompt")
