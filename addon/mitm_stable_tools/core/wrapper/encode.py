"""Writes a call of the history as the wrapper call that the model would have made."""

from ..jsontext import EXACT, Object, spell


def wrapped(name: str, arguments: str | Object | None) -> str:
    text = spell(arguments) if isinstance(arguments, dict) else arguments or ""
    try:
        EXACT.decode(text)
    except (ValueError, RecursionError):
        text = spell(text) if text.strip() else "{}"
    return f'{{"name":{spell(name)},"arguments":{text}}}'
