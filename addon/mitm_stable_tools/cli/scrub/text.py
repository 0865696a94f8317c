"""Replaces all but the wire's structure.

Invariant: line by line, equal texts stay equal and unequal ones unequal.
"""

import base64
import hashlib
import re
from typing import Any

from ...core.jsontext import EXACT, parse_object, spell, utf8
from ...core.plan import nudge
from ...core.plan.prompt_changes import form_of
from ...core.plan.searches import STAND_IN, selected_names, stringified_parts
from ...core.plan.stabilisers import billing_line
from .vocabulary import COMMON_WORDS, FILLER
from .wires.shape import WireShape

_EMPTY_OUTPUT = "[ocx] empty tool output:"
_JSON_TOKEN = re.compile(r'"((?:[^"\\]++|\\.?)*+)("?)|[^\s"{}\[\],:]+', re.DOTALL)
_SYSTEM_ROLES = ("system", "developer")
_SYSTEM_KEYS = ("system", "instructions")
_LINE_OPENING = re.compile(r"[ \t]*(#{1,6} |[-*+] )?")
_LINE_ENDINGS = (".", ":", "!", "?")
_CHARACTERS_PER_WORD = 4.5
_LONGEST_WORD = 40
_ONE_PIXEL_GIF = b"GIF89a\1\0\1\0\x80\0\0%b\x2c\0\0\0\0\1\0\1\0\0\2\2\x44\1\0\x3b"


class Clean(str):
    """A text that is already scrubbed."""


class Scrubber:
    def __init__(self, salt: bytes, names: dict[str, str], shape: WireShape) -> None:
        """`salt` keeps short texts from being guessed. `names` has each as shown."""
        self.names = names
        self.shape = shape
        self._salt = salt

    def value(self, value: Any, path: tuple[str, ...] = ()) -> Any:
        key = path[-1] if path else ""
        is_system = isinstance(value, dict) and value.get("role") in _SYSTEM_ROLES
        if (is_system or key in _SYSTEM_KEYS) and type(self) is Scrubber:
            return SystemScrubber(self._salt, self.names, self.shape).value(value, path)
        if isinstance(value, dict):
            if key in self.shape.arguments:
                return parse_object(self.arguments(spell(value)))
            return {
                self.word(name): self.value(item, (*path, name))
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self.value(item, path) for item in value]
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return self._string(value, key)
        if self._is_the_wires_number(path):
            return value
        return self._number(spell(value))

    def arguments(self, text: str) -> str:
        """Token by token, so that malformed arguments stay malformed in that way."""
        return _JSON_TOKEN.sub(self._token, text)

    def text(self, text: str) -> str:
        if parts := stringified_parts(text):
            return spell(self.value(parts, ("text",)))
        return "\n".join(map(self._line, text.split("\n")))

    def word(self, word: str) -> str:
        if self._is_keyword(word) or not word.strip():
            return word
        if word in self.names:
            return self.names[word]
        return "_".join(self._filler(word, 3))

    def noise(self, text: str, size: int) -> bytes:
        return hashlib.shake_128(self._salt + utf8(text)).digest(size)

    def _is_keyword(self, word: str) -> bool:
        return word in COMMON_WORDS or word in self.shape.words

    def _is_the_wires_number(self, path: tuple[str, ...]) -> bool:
        if not all(map(self._is_keyword, path)):
            return False
        places = [".".join([*path[:length], "*"]) for length in range(1, len(path))]
        return not self.shape.numbers.isdisjoint([".".join(path), *places])

    def _string(self, value: str, key: str) -> str:
        if isinstance(value, Clean) or not value:
            return str(value)
        if key in self.shape.ids:
            return f"id_{self.noise(value, 8).hex()}"
        if key in self.shape.images:
            pixel = base64.b64encode(_ONE_PIXEL_GIF % self.noise(value, 6)).decode()
            return f"data:image/gif;base64,{pixel}" if "url" in key else pixel
        if value.startswith("image/") and self._is_keyword(value):
            return "image/gif"
        if key in self.shape.arguments:
            return self.arguments(value)
        if key == "pattern" and value.startswith("^") and value.endswith("$"):
            return f"^{self.word(value)}$"  # llama.cpp refuses one with no anchors
        return self.text(value)

    def _token(self, token: re.Match[str]) -> str:
        if token[1] is None:
            return self._bare_token(token[0])
        closing_quote = token[2]
        try:
            text = EXACT.decode(f'"{token[1]}"')
        except ValueError:
            return f'"\\?{self.word(token[1])}{closing_quote}'
        if names := selected_names({"query": text}):
            text = "select:" + ",".join(map(self.word, names))
        elif parse_object(text) is not None:
            text = self.arguments(text)
        else:
            text = self.text(text)
        return spell(text)[:-1] + closing_quote

    def _bare_token(self, token: str) -> str:
        if token in ("true", "false", "null"):
            return token
        if token[-1].isdigit():
            return str(self._number(token))
        return self.word(token)

    def _line(self, line: str) -> str:
        """The markers that the addon acts on stay."""
        billing, [rest] = billing_line.split([line])
        if billing:
            stamp = "cch=" if "cch=" in billing else ""
            scrubbed = f"{billing_line.MARKER} {stamp}{self.word(billing.strip())};"
            return scrubbed + self._line(rest)
        if line.startswith(_EMPTY_OUTPUT):
            return f"{_EMPTY_OUTPUT} {self.word(line)};"
        if found := STAND_IN.fullmatch(line):
            if not found["names"]:
                return line
            names = ", ".join(map(self.word, found["names"].split(", ")))
            return f"Loaded tool {names}."
        if found := nudge.NAME_LIST.search(line):
            listed = found[0].split("`")[1::2]
            names = ", ".join(f"`{self.word(name)}`" for name in listed)
            before = self._prose(line[: found.start()])
            after = self._prose(nudge.DROPPED.sub("", line[found.end() :]))
            return f"{before} {nudge.MARKER}{names}. {after}"
        return self._prose(line)

    def _prose(self, line: str) -> str:
        is_short = len(line) <= _LONGEST_WORD
        if not line.strip() or (is_short and " " not in line):
            return self.word(line)
        if line in self.names or self._is_keyword(line):
            return self.word(line)
        if not is_short and 2 * sum(map(str.isdigit, line)) > len(line):
            # Numerals take more tokens than words.
            noise = self.noise(line, len(line) // 5)
            return " ".join(str(1000 + 35 * byte) for byte in noise)
        count = max(3, round(len(line) / _CHARACTERS_PER_WORD))
        return " ".join(self._filler(line, count))

    def _filler(self, text: str, count: int) -> list[str]:
        return [FILLER[byte % len(FILLER)] for byte in self.noise(text, count)]

    def _number(self, spelled: str) -> int:
        return 1 + int.from_bytes(self.noise(spelled, 2))


class SystemScrubber(Scrubber):
    """Also keeps what decides whether we hold a system prompt that has changed.

    That is its outline, and which lines differ only as a clock does.
    """

    def _prose(self, line: str) -> str:
        if not line.strip() or line in self.names or self._is_keyword(line):
            return super()._prose(line)
        form = form_of(line)
        text = super()._prose(form)
        if form != line:
            text += f" {int.from_bytes(self.noise(line, 4))}"
        opening = _LINE_OPENING.match(line)
        ending = line[-1] if line.endswith(_LINE_ENDINGS) else ""
        return f"{opening[0] if opening else ''}{text}{ending}"
