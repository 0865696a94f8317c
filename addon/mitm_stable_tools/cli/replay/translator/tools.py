"""Whether each tool arrived, with its description and schema."""

from collections.abc import Iterator

from ....core.jsontext import spell
from ....core.request.tools import PLACEHOLDER
from ....explain.difference import changed_lines
from ...console import counted
from ..check import Remark
from ..stand_in.prompt import Declared, Kind, Prompt
from .schema import SchemaComparison
from .text import is_within

type Counterparts = dict[Declared, Declared]  # of each sent tool, the one that arrived


def counterparts(sent: Prompt, arrived: Prompt) -> Counterparts:
    """A translator may shorten a long name, or flatten a namespace into it."""
    named = {tool.full_name: tool for tool in arrived.tools}
    found = {
        tool: named[tool.full_name] for tool in sent.tools if tool.full_name in named
    }
    sent_names = {tool.full_name for tool in sent.tools}
    strangers = [tool for tool in arrived.tools if tool.full_name not in sent_names]
    for tool in sent.tools:
        if tool in found:
            continue
        for other in strangers:
            if other.description == tool.description and _has_schema_of(tool, other):
                found[tool] = other
                strangers.remove(other)
                break
    return found


def remarks(sent: Prompt, arrived: Prompt, found: Counterparts) -> Iterator[Remark]:
    lost = []
    for tool in sent.tools:
        if tool in found:
            yield from _about(tool, found[tool])
        elif tool.is_hosted:
            what = "a tool that the provider runs itself was dropped"
            yield Remark("note", f"{what}: {tool.name}")
        elif _is_in_text(tool, arrived):
            yield Remark("note", "a tool was described in the text, and not declared")
        elif _must_arrive(tool, sent):
            lost.append(tool.full_name)
    if lost:
        what = f"{counted(len(lost), 'tool')} did not arrive"
        yield Remark("loss", what, changed_lines(", ".join(lost), ""))
    if arrived.tools_off and sent.tools and not sent.tools_off:
        yield Remark("loss", "the tools arrived, but tool_choice forbids them")


def _about(tool: Declared, came: Declared) -> Iterator[Remark]:
    if came.full_name != tool.full_name:
        lines = changed_lines(tool.full_name, came.full_name)
        yield Remark("note", "a tool was renamed for the provider", lines)
    if came.text == tool.text:
        return
    if not is_within(tool.description, [came.description]):
        what = f"the description of tool {tool.name} did not arrive whole"
        yield Remark("loss", what, changed_lines(tool.description, came.description))
    losses = SchemaComparison(tool.schema, came.schema).losses()
    essential = [lost for lost in losses if lost.is_essential]
    if essential:
        old = "\n".join(f"{lost.path}: {lost.sent}" for lost in essential)
        new = "\n".join(
            lost.arrived and f"{lost.path}: {lost.arrived}" for lost in essential
        )
        what = f"the schema of tool {tool.name} did not arrive whole"
        yield Remark("loss", what, changed_lines(old, new))
    elif losses:
        lines = changed_lines(f"{tool.name}: {losses[0].path}: {losses[0].sent}", "")
        yield Remark(
            "note", "schemas lost keywords that only narrow or annotate", lines
        )


def _has_schema_of(tool: Declared, other: Declared) -> bool:
    losses = SchemaComparison(tool.schema, other.schema).losses()
    return not any(lost.is_essential for lost in losses)


def _must_arrive(tool: Declared, sent: Prompt) -> bool:
    """A deferred tool is hidden from the model until it is loaded."""
    return tool.name != PLACEHOLDER and (
        not tool.is_deferred or tool.name in sent.loaded
    )


def _is_in_text(tool: Declared, arrived: Prompt) -> bool:
    """As a translator does that has a wrapper of its own."""
    parameters = tool.schema.get("properties") if isinstance(tool.schema, dict) else {}
    names = [tool.name, *map(spell, parameters or ())]
    return bool(tool.description) and any(
        all(name in passage.text for name in names)
        and is_within(tool.description, passage.parts)
        for passage in arrived.of(Kind.SYSTEM, Kind.TEXT, Kind.RESULT)
    )
