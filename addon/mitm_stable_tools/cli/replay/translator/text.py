"""Finds the lines of a text that did not arrive, though all may be moved or wrapped."""

import html
import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ....core.jsontext import utf8

_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
_SHORT = 16  # bytes. A line such as "ok" may be part of any word, by chance
_TAKEN = b"\n"


class Line(NamedTuple):
    text: str
    owner: object = None
    number: int = 0  # tells equal lines apart


def lines_of(parts: Iterable[str], owner: object = None) -> list[Line]:
    """Without the blanks at a part's ends or a line's end. Indentation counts."""
    texts = [line.rstrip() for part in parts for line in part.strip().split("\n")]
    return [Line(text, owner, number) for number, text in enumerate(texts) if text]


class Arrived:
    """Each piece of it stands for one line only, so a repeated line must come twice."""

    def __init__(self, parts: Iterable[str]) -> None:
        text = "\n".join(parts)
        self.rest = _lines(text)
        # A translator may have wrapped the text in JSON or XML.
        self._unescaped = _lines(_unescaped(text))

    def take(self, wanted: list[Line]) -> list[Line]:
        """Gives those that are not here."""
        as_is, self.rest = _take(wanted, self.rest)
        unescaped, self._unescaped = _take(wanted, self._unescaped)
        # The lines of one owner are all read in the one way that fits them better.
        worse_as_is = Counter(line.owner for line in as_is) - Counter(
            line.owner for line in unescaped
        )
        return [
            line
            for line in wanted
            if line in (unescaped if line.owner in worse_as_is else as_is)
        ]


def is_within(text: str, parts: Iterable[str]) -> bool:
    return not Arrived(parts).take(lines_of([text]))


def _lines(text: str) -> list[str]:
    return list(filter(None, map(str.rstrip, text.split("\n"))))


def _unescaped(text: str) -> str:
    return html.unescape(_ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text))


def _take(wanted: list[Line], arrived: list[str]) -> tuple[set[Line], list[str]]:
    """What is missing, and what is left. Most lines come whole, which is quick."""
    whole = Counter(arrived)
    unmatched = []
    for line in wanted:
        if whole[line.text]:
            whole[line.text] -= 1
        else:
            unmatched.append(line)
    left = bytearray(utf8("\n".join(whole.elements())))
    missing = _take_within(unmatched, left)
    return missing, _lines(left.decode(errors="surrogatepass"))


def _take_within(wanted: list[Line], left: bytearray) -> set[Line]:
    """Blanks out each in `left`. Long ones go first, since they may hold short ones."""
    missing = set()
    short = {}
    for line in sorted(wanted, key=lambda line: -len(line.text)):
        text = utf8(line.text)
        start = left.find(text)
        if start < 0:
            missing.add(line)
            continue
        if len(text) < _SHORT:
            alone = re.search(rb"(?<!\w)%b(?!\w)" % re.escape(text), left)
            start = alone.start() if alone else start
            short[line] = (start, start + len(text))
        left[start : start + len(text)] = _TAKEN * len(text)
    # Two parts that were run together have by now both been taken.
    for line, (start, end) in short.items():
        ends_a_word = line.text[0].isalnum() and left[start - 1 : start].isalnum()
        starts_a_word = line.text[-1].isalnum() and left[end : end + 1].isalnum()
        if ends_a_word or starts_a_word:
            missing.add(line)
    return missing
