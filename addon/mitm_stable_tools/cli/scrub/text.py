"""Replaces everything but the wire's structure. Equal texts stay equal and unequal ones unequal, line by line."""

import base64
import hashlib
import re
from typing import Any

from ...core import nudge
from ...core.jsontext import EXACT, dumps, parse_object
from ...core.searches import STAND_IN, selected_names, stringified_parts
from .vocabulary import FILLER, WIRE_WORDS

_BILLING = "x-anthropic-billing-header:"
_EMPTY_OUTPUT = "[ocx] empty tool output:"
_JSON_TOKEN = re.compile(r'"((?:[^"\\]++|\\.?)*+)("?)|[^\s"{}\[\],:]+', re.DOTALL)
_KEPT_NUMBERS = re.compile(r".*tokens|index|created|temperature|top_p|n|code")
_CHARACTERS_PER_WORD = 4.5
_ONE_PIXEL_GIF = b"GIF89a\1\0\1\0\x80\0\0%b\x2c\0\0\0\0\1\0\1\0\0\2\2\x44\1\0\x3b"


class Scrubber:
    def __init__(self, salt: bytes, names: set[str]) -> None:
        """`salt` keeps short texts from being guessed. `names`, of tools and models, stay as they are."""
        self._salt, self.names = salt, names

    def value(self, value: Any, key: str = "") -> Any:
        if key == "arguments" and isinstance(value, dict):
            return parse_object(self.arguments(dumps(value).decode()))
        if isinstance(value, dict):
            return {self.word(name): self.value(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, key) for item in value]
        if value is None or isinstance(value, bool) or value == "":
            return value
        if not isinstance(value, str):
            return value if _KEPT_NUMBERS.fullmatch(key) and key in WIRE_WORDS else self._number(dumps(value).decode())
        if key in ("id", "tool_call_id", "call_id"):
            return f"id_{self.noise(value, 8).hex()}"
        if key in ("url", "image_url"):
            return "data:image/gif;base64," + base64.b64encode(_ONE_PIXEL_GIF % self.noise(value, 6)).decode()
        return self.arguments(value) if key == "arguments" else self.text(value)

    def arguments(self, text: str) -> str:
        """Works token by token, so that malformed arguments stay malformed in the same way."""
        return _JSON_TOKEN.sub(self._token, text)

    def text(self, text: str) -> str:
        if parts := stringified_parts(text):
            return dumps(self.value(parts)).decode()
        return "\n".join(map(self._line, text.split("\n")))

    def word(self, word: str) -> str:
        if word in WIRE_WORDS or word in self.names or not word.strip():
            return word
        return "_".join(self._filler(word, 3))

    def noise(self, text: str, size: int) -> bytes:
        return hashlib.shake_128(self._salt + text.encode(errors="surrogatepass")).digest(size)

    def _token(self, token: re.Match[str]) -> str:
        if token[1] is None:
            if token[0] in ("true", "false", "null"):
                return token[0]
            return str(self._number(token[0])) if token[0][-1].isdigit() else self.word(token[0])
        try:
            text = EXACT.decode(f'"{token[1]}"')
        except ValueError:
            return f'"\\?{self.word(token[1])}{token[2]}'
        if names := selected_names({"query": text}):
            text = "select:" + ",".join(map(self.word, names))
        else:
            text = self.arguments(text) if parse_object(text) is not None else self.text(text)
        return dumps(text).decode()[:-1] + token[2]

    def _line(self, line: str) -> str:
        if line.startswith((_BILLING, _EMPTY_OUTPUT)):
            marker = _BILLING if line.startswith(_BILLING) else _EMPTY_OUTPUT
            return f"{marker} {self.word(line)};"
        if found := STAND_IN.fullmatch(line):
            return f"Loaded tool {', '.join(map(self.word, found['names'].split(', ')))}." if found["names"] else line
        if found := nudge.NAME_LIST.search(line):
            names = ", ".join(f"`{self.word(name)}`" for name in found[0].split("`")[1::2])
            after = nudge.DROPPED.sub("", line[found.end() :])
            return f"{self._prose(line[: found.start()])} {nudge.MARKER}{names}. {self._prose(after)}"
        return self._prose(line)

    def _prose(self, line: str) -> str:
        if not line.strip() or (len(line) <= 40 and " " not in line) or line in self.names:
            return self.word(line)
        if len(line) > 40 and 2 * sum(map(str.isdigit, line)) > len(line):  # numerals take more tokens than words
            return " ".join(str(1000 + 35 * byte) for byte in self.noise(line, len(line) // 5))
        return " ".join(self._filler(line, max(3, round(len(line) / _CHARACTERS_PER_WORD))))

    def _filler(self, text: str, count: int) -> list[str]:
        return [FILLER[byte % len(FILLER)] for byte in self.noise(text, count)]

    def _number(self, spelled: str) -> int:
        return 1 + int.from_bytes(self.noise(spelled, 2))
