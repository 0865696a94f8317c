"""What a run's proxy has to tell the user, gathered in its own process."""

import json
import logging
import shlex
from collections.abc import Iterator

from ...core.settings import Settings
from ...proxy.addons import settled_totals
from ...proxy.log import FOR_THE_USER, logger
from ...proxy.reporter import Totals
from ..console import counted
from ..urls import Host
from .orders import RunReport

_KEPT = 20  # hosts, and troubles


class Account(logging.Handler):
    def __init__(self, restarts: int) -> None:
        super().__init__()
        self._report = RunReport(restarts)
        logger.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if FOR_THE_USER.items() <= vars(record).items():
            self.note_trouble(record.getMessage().partition("stable-tools: ")[2])

    def note_trouble(self, text: str) -> None:
        _add_once(self._report.troubles, text)

    def note_unopened(self, host: Host) -> None:
        _add_once(self._report.unopened, host)

    def note_distrust(self) -> None:
        self._report.distrusted = True

    async def as_json(self) -> str:
        totals = await settled_totals()
        self._report.requests = totals.requests
        self._report.traffic = list(_in_words(totals))
        return json.dumps(vars(self._report))


def _add_once[T](items: list[T], item: T) -> None:
    if item not in items and len(items) < _KEPT:
        items.append(item)


def _in_words(totals: Totals) -> Iterator[str]:
    if totals.requests:
        yield from _of_traffic(totals)
    elif totals.other_model_names:
        option = shlex.quote(Settings().option_selecting(totals.other_model_names[0]))
        yield (
            f"{counted(totals.other_models, 'request')} came, but none for a selected "
            f"model. To select yours: --set {option}"
        )
    elif totals.unread:
        requests = counted(totals.unread, "request")
        yield f"{requests} came, but none could be read; --log FILE says why"


def _of_traffic(totals: Totals) -> Iterator[str]:
    facts = [counted(totals.requests, "request")]
    if totals.prompt:
        facts.append(f"{totals.cached / totals.prompt:.0%} of prompt tokens cached")
    facts.append(f"{counted(totals.prevented, 'miss', 'misses')} prevented")
    if totals.saved > 0:
        facts.append(f"about {totals.saved:,} tokens saved (an estimate)")
    yield ", ".join(facts)
    if misses := totals.breaks + totals.provider_misses:
        yield f"{counted(misses, 'miss', 'misses')} remained; see `stable-tools why`"
    if totals.failed:
        requests = counted(totals.failed, "request")
        yield f"{requests} failed; the last: {totals.last_failure}"
    if totals.unread:
        yield f"{counted(totals.unread, 'request')} could not be read; see --log FILE"
