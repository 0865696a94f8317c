"""What became of one exchange. The log, a recording and the history are made of it."""

from typing import Any

from pydantic import BaseModel, field_validator

from ..core.reply.report import CallReport, Usage
from ..core.settings import Settings
from . import words
from .verdict import Verdict

REPLAYED = "replayed"  # in place of a verdict, for a request that was sent again
_NAMES_SHOWN = 3


class Summary(BaseModel):
    """Recordings store it, so each later field needs a default."""

    wire: str
    model: str  # as the client named it
    answered_by: str = ""  # the model behind that name
    account: str  # tells one key's conversations from another's
    session: str = ""  # the agent's own id
    conversation: str = ""  # ours
    time: float = 0  # when the request came
    history: int = 0  # a checksum of its entries
    previous_history: int = 0  # the same, of the request that it was compared with
    settings: Settings
    rewritten: bool
    acted: list[str] = []  # "tools", and the options that changed the request
    announced: list[str] = []
    removed: list[str] = []
    follows_load: bool = False  # it carries the result of a search that loaded tools
    gave_way: str = ""  # what failed, if the wrapper was given up at this request

    # Known once the reply has ended.
    calls: list[CallReport] = []
    usage: Usage | None = None
    finding: Verdict | None = None
    verdict: str = ""  # the finding in words
    saved: int = 0  # tokens, estimated
    prevented: bool = False  # it would have missed without us
    problem: str = ""
    failed: bool = False  # no answer came, or an error did
    aborted: bool = False  # the connection broke

    @field_validator("settings", mode="before")
    @classmethod
    def _known_settings(cls, stored: Any) -> Any:
        if not isinstance(stored, dict):
            return stored
        return {name: stored[name] for name in Settings.model_fields if name in stored}

    def resent(self) -> "Summary":
        """For the same forwarded request, without what belongs to its old reply."""
        kept = ("wire", "model", "answered_by", "account", "conversation", "settings")
        changes = ("rewritten", "acted", "announced", "removed", "history")
        fields = {name: getattr(self, name) for name in (*kept, *changes)}
        return Summary(**fields, verdict=REPLAYED)

    @property
    def broke(self) -> bool:
        return self.verdict.startswith(words.BREAK)

    @property
    def provider_missed(self) -> bool:
        return self.verdict.startswith(words.PROVIDER_MISS)

    @property
    def went_well(self) -> bool:
        if self.broke or self.provider_missed or self.gave_way:
            return False
        if self.problem or self.failed or self.aborted:
            return False
        return not any(call.unreadable or call.cut_short for call in self.calls)

    def line(self) -> str:
        conversation = f"[{self.conversation}] " if self.conversation else ""
        counts = f"{conversation}{self.model}: {self._counts()}"
        gave_way = ""
        if self.gave_way and not self.broke:  # else the verdict says it
            gave_way = f"gave way to native tools: {self.gave_way}"
        return "; ".join(filter(None, [counts, self.problem, gave_way, self.verdict]))

    def _counts(self) -> str:
        parts = ["not rewritten"]
        if self.rewritten:
            parts = [_listed("announced", self.announced)]
            if self.removed:
                parts.append(_listed("removed", self.removed))
            parts.append(f"unwrapped {sum(call.unwrapped for call in self.calls)}")
        if repaired := sum(call.repaired for call in self.calls):
            parts.append(f"repaired {repaired}")
        if unreadable := sum(call.unreadable for call in self.calls):
            parts.append(f"left {unreadable} unreadable")
        if cut_short := sum(call.cut_short for call in self.calls):
            parts.append(f"{cut_short} cut short")
        if self.usage is None:
            parts.append("no token counts")
        else:
            cached = "?" if self.usage.cached is None else self.usage.cached
            parts.append(f"cached {cached} of {self.usage.prompt} tokens")
        return ", ".join(parts)


def _listed(verb: str, names: list[str]) -> str:
    if not names:
        return f"{verb} 0"
    shown = names[:_NAMES_SHOWN]
    if len(names) > _NAMES_SHOWN:
        shown.append("...")
    return f"{verb} {len(names)} ({', '.join(shown)})"
