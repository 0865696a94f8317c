"""What `--check --to` asks of a reply when a real provider stands behind the URL."""

from collections.abc import Iterator

from ...core.request.tools import WRAPPER
from ...explain.difference import changed_parts
from ...explain.verdict import Cause
from ..rerun import Rerun
from .check import Remark
from .stand_in.prompt import Prompt
from .translator.arguments import is_object

_UNCOUNTED = (
    "the prefix was intact, but the reply counts no cached tokens. Either none was, "
    "or the counter is dropped: --provider-port can tell which"
)


def remarks(rerun: Rerun) -> Iterator[Remark]:
    if rerun.failure:
        return
    if _lacks_its_hit(rerun):
        yield Remark("miss", _UNCOUNTED)
    yield from _invalid_calls(rerun)


def _lacks_its_hit(rerun: Rerun) -> bool:
    """Some servers leave the counter out when it is zero, so silence cannot pass."""
    today = rerun.exchange
    verdict = rerun.recorded_verdict
    if not (today and verdict and today.rewrite.has_tools):
        return False
    usage = today.summary.usage
    return verdict.cause is Cause.INTACT and (usage is None or usage.cached is None)


def _invalid_calls(rerun: Rerun) -> Iterator[Remark]:
    """As the client gets them. One that the cap cut short cannot be judged."""
    recorded = rerun.recorded
    for call in rerun.calls_in(recorded.client_reply):
        if call.cut_short:
            continue
        tools = Prompt(recorded.client_request, recorded.route.path).tools
        name, arguments = call.provider_name, call.provider_arguments
        lines = changed_parts(f"{name} {arguments}", "")[:1]
        if not is_object(arguments):
            what = "a call's arguments are not a JSON object"
        elif any(name == tool.name for tool in tools):
            continue
        elif name == WRAPPER and rerun.exchange and rerun.exchange.rewrite.wrapped:
            what = "a call of the wrapper has no single reading"
        else:
            what = "a call names a tool that the request did not declare"
        yield Remark("invalid_call", what, lines)
