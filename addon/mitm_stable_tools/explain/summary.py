"""What became of one exchange. The log, a recording and the history are made of it."""

from collections.abc import Callable
from typing import Any, Self

from pydantic import BaseModel, Field, computed_field, field_validator, model_validator

from ..core.plan.rewrite import Rewrite
from ..core.reply.report import CallReport, Usage
from ..core.session import Outcome
from ..core.settings import Settings
from . import words
from .verdict import Cause, Verdict

REPLAYED = "replayed"  # in place of a verdict, for a request that was sent again
_ACCOUNT_LENGTH = 8
_NAMES_SHOWN = 3


class Summary(BaseModel):
    """Recordings store it, so each later field needs a default."""

    wire: str
    model: str  # as the client named it
    answered_by: str = ""  # the model behind that name
    account: str  # tells one key's conversations from another's
    key_end: str = Field(default="", exclude=True)  # recordings get shared
    session: str = ""  # the agent's own id
    time: float = 0  # when the request came
    settings: Settings
    rewritten: bool
    replayed: bool = False  # it went out again as we once forwarded it
    acted: list[str] = []  # "tools", and the options that changed the request
    announced: list[str] = []
    removed: list[str] = []
    held_lines: list[int] = []  # of the system prompt: changed, and given in a note
    follows_load: bool = False  # it carries the result of a search that loaded tools
    gave_way: str = ""  # what failed, if the wrapper was given up at this request

    # Known once the reply has ended.
    calls: list[CallReport] = []
    usage: Usage | None = None
    problem: str = ""
    failed: bool = False  # no answer came, or an error did
    aborted: bool = False  # the connection broke

    # Known once it has been compared with earlier requests.
    conversation: str = ""  # our id
    history: int = 0  # a checksum of its entries
    previous_history: int = 0  # the same, of the request that it was compared with
    corrected: bool = False  # `usage` is not as the reply had it: see `CounterHabits`
    finding: Verdict | None = None
    saved: int = 0  # tokens, estimated
    prevented: bool = False  # it would have missed without us

    @classmethod
    def of(cls, rewrite: Rewrite, time: float) -> "Summary":
        """All that is known when the request leaves."""
        request = rewrite.request
        refusal = rewrite.refusal
        return cls(
            wire=request.wire.name,
            model=rewrite.sent.head.model,
            answered_by=request.model.name,
            account=request.route.account[:_ACCOUNT_LENGTH],
            key_end=request.route.key_end,
            session=request.route.session,
            time=time,
            settings=request.settings,
            rewritten=rewrite.body is not None,
            acted=rewrite.options_used,
            announced=rewrite.announced,
            removed=rewrite.removed,
            held_lines=[line.number for line in rewrite.prompt_lines],
            follows_load=bool(request.new_loads),
            gave_way=rewrite.gave_way,
            problem=refusal and f"request forwarded untouched: {refusal}",
        )

    def add_outcome(self, outcome: Outcome) -> None:
        self.calls = outcome.calls
        self.usage = outcome.usage
        self.aborted = outcome.aborted
        self.failed = outcome.failed
        self.problem = "; ".join(filter(None, [self.problem, outcome.problem]))

    @model_validator(mode="wrap")
    @classmethod
    def _with_stored_words(cls, stored: Any, read: Callable[[Any], Self]) -> Self:
        """An earlier release had other words for a verdict, and at first only words."""
        summary = read(stored)
        said = stored.get("verdict") if isinstance(stored, dict) else None
        if not isinstance(said, str) or said == summary.verdict:
            return summary
        summary.replayed = said == REPLAYED
        if finding := summary.finding or words.verdict_from(said):
            summary.finding = finding.model_copy(update={"wording": said})
        return summary

    @field_validator("settings", mode="before")
    @classmethod
    def _known_settings(cls, stored: Any) -> Any:
        if not isinstance(stored, dict):
            return stored
        return {name: stored[name] for name in Settings.model_fields if name in stored}

    def resent(self) -> "Summary":
        """For the same forwarded request, without what belongs to its old reply."""
        kept = ("wire", "model", "answered_by", "account", "conversation", "settings")
        changes = (
            "rewritten",
            "acted",
            "announced",
            "removed",
            "held_lines",
            "history",
        )
        fields = {name: getattr(self, name) for name in (*kept, *changes)}
        return Summary(**fields, replayed=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        if self.finding:
            return words.sentence(self.finding)
        return REPLAYED if self.replayed else ""

    @property
    def broke(self) -> bool:
        return self.finding is not None and self.finding.is_break

    @property
    def provider_missed(self) -> bool:
        return self.finding is not None and self.finding.cause is Cause.PROVIDER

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
            if self.held_lines:
                parts.append(
                    f"held {words.lines(self.held_lines)} of the system prompt"
                )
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
            if self.corrected:
                parts[-1] += " (corrected)"
        return ", ".join(parts)


def _listed(verb: str, names: list[str]) -> str:
    if not names:
        return f"{verb} 0"
    shown = names[:_NAMES_SHOWN]
    if len(names) > _NAMES_SHOWN:
        shown.append("...")
    return f"{verb} {len(names)} ({', '.join(shown)})"
