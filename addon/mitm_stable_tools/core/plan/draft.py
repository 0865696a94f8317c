"""A plan in the making, and the edits that it leads to."""

from dataclasses import dataclass, field

from ..ledger.plan import Plan, Remark
from ..request.entry import Role
from ..wires.wire import Edits
from .rewrite import ClientRequest, Rewrite


@dataclass
class Draft:
    rewrite: Rewrite  # what we report of it
    plan: Plan
    system: tuple[str, ...]  # the system prompt's parts, as they are to be forwarded
    seen: int = 0  # entries that the earlier plan covered, if there was one
    is_sure: bool = False  # that plan was this very conversation's
    has_new_catalog: bool = False
    lines: dict[str, str] = field(default_factory=dict)  # that the plan names by hash
    outdated_lines: set[str] = field(default_factory=set)  # those no longer sent
    edits: Edits = field(default_factory=Edits)

    @property
    def request(self) -> ClientRequest:
        return self.rewrite.request

    @property
    def answers_searches(self) -> bool:
        """Whether we write the results of the agent's tool searches."""
        catalog = self.plan.catalog
        declares = self.request.wire.declares_in_history
        return catalog.has_wrapper or (catalog.is_ours and declares)

    @property
    def end(self) -> int:
        """Where we may add an entry. A closing reply is a prefill, and stays last."""
        conversation = self.request.conversation
        at = max(conversation.lasting_length, self.seen)
        while at and conversation.items[at - 1].role is Role.ASSISTANT:
            at -= 1
        return at

    def text_of(self, remark: Remark) -> str:
        if not remark.quotes:
            return remark.text
        return remark.text.format(*[self.lines[line] for line in remark.quotes])
