"""Bounds on what traffic can make us hold. docs/limits.md says what lies past each."""

MIB = 1024 * 1024

REQUEST_BYTES = 64 * MIB  # as sent, and again once decompressed
NESTING = 200
EVENT_BYTES = 16 * MIB  # one SSE event, or a whole reply that is not streamed
HELD_CHARACTERS = 32 * MIB  # the calls of one reply together
INFLATED_READ_BYTES = 32 * MIB  # what one read of a compressed reply may expand to
RECORDED_REPLY_BYTES = 128 * MIB
RECORDED_OTHER_BYTES = 4 * MIB  # a body of traffic that is not for a model
FLOW_BYTES = 512 * MIB  # of one flow in a file: more than all that we record of one
HAR_BYTES = 256 * MIB
PINNED_LINES = 5000  # comparing prompts can take the square of this

KNOWN_REQUESTS = 512  # kept to splice from: one for each conversation of a team
KNOWN_BYTES = 96 * MIB

LEDGER_BYTES = 256 * MIB
LEDGER_MEMORY_BYTES = 16 * MIB
LEDGER_DAYS = 30
HISTORY_REQUESTS = 100_000


class Unsupported(Exception):
    """Traffic that we leave as it is. The message quotes no conversation text."""


def over(what: str, limit: int) -> Unsupported:
    return Unsupported(f"{what} is over the limit of {limit // MIB} MiB")


def too_deep() -> Unsupported:
    return Unsupported(f"the JSON is nested deeper than {NESTING} levels")
