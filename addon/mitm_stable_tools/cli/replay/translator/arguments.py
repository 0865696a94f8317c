"""When two spellings of a call's arguments are the same."""

import json
from decimal import Decimal

from ....core.jsontext import parse_object


def is_object(arguments: str) -> bool:
    """Servers send nothing at all for a tool that has no parameters."""
    return parse_object(arguments or "{}") is not None


def meaning(arguments: str) -> str:
    """The same for any spacing, order of keys and spelling of a number."""
    if not is_object(arguments):
        return arguments
    return json.dumps(
        json.loads(arguments or "{}", parse_float=_number), sort_keys=True
    )


def _number(text: str) -> float:
    """JavaScript writes 1.0 as 1."""
    number = float(text)
    return int(Decimal(text)) if number.is_integer() else number
