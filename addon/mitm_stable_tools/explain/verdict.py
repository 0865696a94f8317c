"""A verdict is data: a cause, a place and a remedy. `words` says it.

Recordings and the history store the values of both enums, so those never change.
"""

from enum import StrEnum, auto

from pydantic import BaseModel, Field


class Cause(StrEnum):
    NEW = auto()  # no earlier request is known
    INTACT = auto()  # it only appended, or else the counters show a hit all the same
    PROVIDER = auto()  # the prefix was intact, and it missed all the same
    MODEL = auto()
    USER_ID = auto()
    REASONING_SETTING = auto()
    TOOL_CHOICE = auto()
    TOOLS_DROPPED = auto()
    TOOL_ADDED = auto()
    TOOL_REMOVED = auto()
    TOOL_CHANGED = auto()
    TOOLS_REORDERED = auto()
    BILLING_LINE = auto()
    SYSTEM_PROMPT = auto()
    SYSTEM_HOISTED = auto()
    MESSAGES_DROPPED = auto()
    RESULT_CLEARED = auto()
    KEYS_REORDERED = auto()
    REMINDER_MOVED = auto()
    MESSAGE_CHANGED = auto()
    REASONING_DROPPED = auto()
    REASONING_CHANGED = auto()
    THINKING_CLEARED = auto()
    CACHE_KEY = auto()
    API_KEY = auto()
    GAVE_WAY = auto()  # the wrapper failed, so we declare the loaded tools natively
    MESSAGES_REORDERED = auto()
    HISTORY_PASTED = auto()
    REPLY_ALTERED = auto()
    STARTED_AGAIN = auto()  # our outdated text had passed its bound, so we dropped it


class Remedy(StrEnum):
    NONE = auto()
    # Options of ours.
    ALWAYS = auto()
    HOLD_TOOLS = auto()
    SYSTEM_IN_PLACE = auto()
    DROP_BILLING_LINE = auto()
    PIN_SYSTEM = auto()
    KEEP_THINKING = auto()
    DROP_SESSION_ID = auto()
    # The user's own settings and habits.
    KEEP_SETTING = auto()
    PASS_REASONING = auto()
    CLEAR_THINKING_OFF = auto()
    PIN_UPSTREAM = auto()
    CHECK_COUNTERS = auto()
    STAND_BEHIND = auto()
    # Only stored verdicts have these. They are nothing that a user can do.
    KEEP_HISTORY = auto()
    REPORT_TO_AGENT = auto()
    SHORTER_PAUSE = auto()


class Verdict(BaseModel):
    cause: Cause
    remedy: Remedy = Remedy.NONE
    place: str = ""  # such as "message 4", counted from 1 in the forwarded request
    names: list[str] = []  # of tools, models or settings
    count: int = 1  # of tools or messages
    tokens: int = 0  # about how many were read again
    also: list[Cause] = []  # other changes in the same request
    pause: float | None = None  # in seconds, if long enough for a cache to expire
    upstream: str = ""
    upstream_before: str = ""
    failure: str = ""  # how the wrapper failed
    not_held: str = ""  # why we forwarded a changed system prompt as it was
    wording: str = Field(default="", exclude=True)  # an earlier release's, if other

    @property
    def is_miss(self) -> bool:
        return self.cause not in (Cause.NEW, Cause.INTACT)

    @property
    def is_break(self) -> bool:
        """The request itself changed what the provider had cached."""
        return self.is_miss and self.cause is not Cause.PROVIDER
