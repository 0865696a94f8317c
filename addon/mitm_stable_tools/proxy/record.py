"""What we add to a flow. The flow's own bodies are what left the proxy; the record holds what came in.

docs/recordings.md describes the format. Bodies and the summary are bytes, which any flow file can hold.
"""

from dataclasses import dataclass

from mitmproxy import flow
from pydantic import BaseModel, ValidationError

from ..core.diagnosis import BREAK
from ..core.jsontext import dumps, loads
from ..core.limits import Unsupported
from ..core.printable import printable
from ..core.reply.report import CallReport
from ..core.settings import Settings
from ..core.shapes import Wire
from ..core.usage import Usage

KEY = "stable_tools"
VERSION = 1


class Summary(BaseModel):
    wire: Wire
    model: str
    account: str  # tells one key's conversations from another's
    settings: Settings
    rewritten: bool
    announced: list[str] = []
    calls: list[CallReport] = []
    usage: Usage | None = None
    verdict: str = ""
    problem: str = ""
    aborted: bool = False

    @property
    def broke(self) -> bool:
        return self.verdict.startswith(BREAK)

    def line(self) -> str:
        return "; ".join(filter(None, [f"{self.model}: {self._counts()}", self.verdict, self.problem]))

    def comment(self) -> str:
        """The verdict comes first, since mitmweb's column is narrow."""
        return "; ".join(filter(None, [self.problem, self.verdict, self._counts()]))

    def _counts(self) -> str:
        parts = ["not rewritten"]
        if self.rewritten:
            names = ", ".join([*self.announced[:3], *["..."] * (len(self.announced) > 3)])
            parts = [f"announced {len(self.announced)}" + (names and f" ({names})")]
            parts.append(f"unwrapped {sum(call.unwrapped for call in self.calls)}")
        if unreadable := sum(call.unreadable for call in self.calls):
            parts.append(f"left {unreadable} unreadable")
        if self.usage is None:
            return ", ".join([*parts, "no token counts"])
        cached = "?" if self.usage.cached is None else self.usage.cached
        return ", ".join([*parts, f"cached {cached} of {self.usage.prompt} tokens"])


@dataclass
class Record:
    summary: Summary
    client_request: bytes | None = None  # None: the same as the flow's
    provider_reply: bytes | None = None

    def attach(self, to: flow.Flow) -> None:
        to.metadata[KEY] = {
            "version": VERSION,
            "summary": dumps(self.summary.model_dump()),
            "client_request": self.client_request,
            "provider_reply": self.provider_reply,
        }
        broke = self.summary.broke or self.summary.problem
        to.marked = ":warning:" if broke else ":pushpin:" if self.summary.announced else ":white_check_mark:"
        to.comment = printable(self.summary.comment())


def record_of(source: flow.Flow) -> Record | None:
    stored = source.metadata.get(KEY)
    if stored is None:
        return None
    try:
        if stored["version"] > VERSION:
            raise Unsupported(f"recording format {stored['version']} is from a newer version of stable-tools")
        return Record(
            Summary.model_validate(loads(stored["summary"])), stored["client_request"], stored["provider_reply"]
        )
    except (KeyError, TypeError, AttributeError, ValidationError):
        raise Unsupported("the flow's stable-tools record is damaged") from None
