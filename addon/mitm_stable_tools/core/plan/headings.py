"""Finds the headings that each line of a prompt stands under.

"- prod.env" means nothing without "Never read these files:". Two kinds of line head
others. A section, which is a Markdown heading or an opening tag, lasts until the next
of its rank, or its closing tag. A lead-in heads the rest of its paragraph, and whatever
is listed or indented below it.
"""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import NamedTuple

_SECTION = re.compile(
    r"(?P<rank>#{1,6})\s|<(?P<closes>/?)(?P<tag>[\w-]+)[^<>]*(?<!/)>$"
)
_ITEM = re.compile(r"(?:[-*+•]|\d+[.)])\s")
_COLONS = (":", "\uff1a", ":**")
_SENTENCE_ENDS = (".", "!", "?", ">", "\u3002")
_LONGEST_TITLE = 80
_LONGEST_LEAD_IN = 200  # of one that we only guess at
_DEEPEST = 8  # sections, since a tag may never be closed


class _Section(NamedTuple):
    at: int
    rank: int  # 0 for a tag
    tag: str = ""


class _LeadIn(NamedTuple):
    at: int
    depth: tuple[int, int]  # its indent, and 0 for a title, 1 for prose, 2 for an item


class Outline:
    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self._sections: list[_Section] = []
        self._lead_ins: list[_LeadIn] = []
        self._over: list[tuple[int, ...]] = []  # for each line that has been read

    def headings_over(self, at: int) -> tuple[int, ...]:
        """Their positions, the outermost first."""
        while len(self._over) <= at:
            self._over.append(self._read(len(self._over)))
        return self._over[at]

    def lines_leading_to(self, at: int) -> tuple[int, ...]:
        """For prose with no lead-in: those lines above that may be an unmarked one.

        They are the start of a run of bare words, and the sentences just before it.
        """
        lines = self._lines
        over = self.headings_over(at)
        has_lead_in = over and not _SECTION.match(lines[over[-1]].strip())
        if has_lead_in or not self._is_short_prose(at, longest=len(lines[at])):
            return ()
        start = at
        while self._is_short_prose(start - 1) and not _is_sentence(lines[start - 1]):
            start -= 1
        sentences = takewhile(self._is_short_prose, (start - 1, start - 2))
        return (*sorted(sentences), *([start] if start < at else []))

    def takes_over_other_lines(self, added: Collection[int]) -> bool:
        """Whether an added line heads one that was there before, and so alters it.

        Prose that merely follows a whole new section is taken to mean what it did.
        """
        previous = None
        for at, line in enumerate(self._lines if added else ()):
            if not line.strip():
                continue
            if previous in added and at not in added:
                for heading in self.headings_over(at):
                    if heading in added and not self._only_follows(
                        at, heading, previous
                    ):
                        return True
            previous = at
        return False

    def _is_short_prose(self, at: int, longest: int = _LONGEST_LEAD_IN) -> bool:
        text = self._lines[at].strip() if at >= 0 else ""
        is_marked = _SECTION.match(text) or _ITEM.match(text)
        return 0 < len(text) <= longest and not is_marked

    def _only_follows(self, at: int, heading: int, previous: int | None) -> bool:
        is_prose = not _ITEM.match(self._lines[at].strip())
        is_markdown = self._lines[heading].lstrip().startswith("#")
        return is_prose and is_markdown and heading != previous

    def _read(self, at: int) -> tuple[int, ...]:
        text = self._lines[at].strip()
        if not text:
            return ()
        if found := _SECTION.match(text):
            return self._read_section(at, found)
        depth = self._depth(at, text)
        lead_ins = self._lead_ins
        # A title's run ends at prose that follows a gap or a list.
        if depth[1] == 1 and lead_ins and lead_ins[-1].depth != (depth[0], 0):
            is_apart = lead_ins[-1].depth > depth or self._follows_gap(at)
            ends = (depth[0], 0) if is_apart else depth
        else:
            ends = depth
        while lead_ins and lead_ins[-1].depth >= ends:
            lead_ins.pop()
        over = (*(each.at for each in self._sections), *(each.at for each in lead_ins))
        lead_ins.append(_LeadIn(at, depth))
        return over

    def _read_section(self, at: int, found: re.Match[str]) -> tuple[int, ...]:
        sections = self._sections
        self._lead_ins.clear()
        if found["closes"]:
            tags = [each.tag for each in sections]
            if found["tag"] in tags:
                del sections[len(tags) - tags[::-1].index(found["tag"]) - 1 :]
            return tuple(each.at for each in sections)
        rank = len(found["rank"] or "")
        while rank and sections and sections[-1].rank >= rank:
            sections.pop()
        over = tuple(each.at for each in sections)
        sections.append(_Section(at, rank, found["tag"] or ""))
        del sections[:-_DEEPEST]
        return over

    def _depth(self, at: int, text: str) -> tuple[int, int]:
        line = self._lines[at]
        indent = len(line) - len(line.lstrip())
        if _ITEM.match(text):
            return indent, 2
        is_label = len(text) <= _LONGEST_TITLE and not _is_sentence(text)
        opens = self._follows_gap(at) and is_label and ": " not in text
        return indent, 0 if opens or text.endswith(_COLONS) else 1

    def _follows_gap(self, at: int) -> bool:
        return at == 0 or not self._lines[at - 1].strip()


def _is_sentence(line: str) -> bool:
    return line.rstrip().endswith(_SENTENCE_ENDS)
