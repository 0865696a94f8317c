"""Bounds on what traffic can make us hold. docs/limits.md says what happens past each."""

MIB = 1024 * 1024

REQUEST_BYTES = 64 * MIB  # as sent, and again once decompressed
NESTING = 200  # the JSON parser's own bound
EVENT_BYTES = 16 * MIB  # one SSE event, or a whole reply that is not streamed
HELD_CHARACTERS = 32 * MIB  # the calls of one reply together
INFLATED_READ_BYTES = 32 * MIB  # what one read of a compressed reply may expand to
RECORDED_REPLY_BYTES = 128 * MIB
LEDGER_BYTES = 256 * MIB
LEDGER_MEMORY_BYTES = 16 * MIB
LEDGER_DAYS = 30


class Unsupported(Exception):
    """Traffic that we leave as it is. The message names the cause and quotes no conversation text."""


def over(what: str, limit: int) -> Unsupported:
    return Unsupported(f"{what} is over the limit of {limit // MIB} MiB")
