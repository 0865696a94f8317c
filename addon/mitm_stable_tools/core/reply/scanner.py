"""Follows the nesting of JSON text that arrives in pieces. It does not validate: a parser has the last word."""

import re

_STRUCTURE = re.compile(r'["{}\[\]]')
_STRING_BODY = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)


class Scanner:
    def __init__(self) -> None:
        self.closed = False
        self._depth = 0
        self._in_string = False
        self._escaped = False

    def feed(self, text: str) -> int:
        """How many characters of `text` come before the bracket that closes the outermost value."""
        if self.closed or not text:
            return 0
        at, self._escaped = int(self._escaped), False
        while True:
            if self._in_string:
                body = _STRING_BODY.match(text, at)
                at = body.end() if body else at
                if at == len(text) or text[at] == "\\":
                    self._escaped = at < len(text)
                    return len(text)
                self._in_string, at = False, at + 1
            if not (found := _STRUCTURE.search(text, at)):
                return len(text)
            at = found.end()
            if found[0] == '"':
                self._in_string = True
                continue
            self._depth += 1 if found[0] in "{[" else -1
            if self._depth <= 0:
                self.closed = True
                return found.start()
