"""What Claude Code's settings say about its network.

An `env` block in one of them outranks the shell. We read them to learn which hosts to
open, and which proxy and CA the user has. They never tell us where to send a request.
"""

import argparse
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...core.jsontext import object_at

BASE_URL = "ANTHROPIC_BASE_URL"
_PROGRAM = re.compile(r"claude(-code)?(\.exe|\.cmd|@.+)?", re.IGNORECASE)
_MANAGED_FOLDERS = {
    "darwin": "/Library/Application Support/ClaudeCode",
    "win32": r"C:\Program Files\ClaudeCode",
}


class SettingsSource(NamedTuple):
    kind: str  # global, user, project, local, flag or managed
    path: Path | None  # None for JSON on the command line
    text: str = ""

    @property
    def label(self) -> str:
        return str(self.path or "your --settings")

    @property
    def is_users_own(self) -> bool:
        """A project's file may be a stranger's."""
        return self.kind not in ("project", "local")

    def variables(self) -> dict[str, str]:
        try:
            block = object_at(self._parsed(), "env")
        except (OSError, ValueError):
            return {}
        return {name: value for name, value in block.items() if isinstance(value, str)}

    def problem(self) -> str:
        try:
            self._parsed()
        except (OSError, ValueError) as error:
            return f"cannot read {self.label}: {error}"
        return ""

    def _parsed(self) -> dict[str, object]:
        content = self.text.encode()
        if self.path and self.path.is_file():  # Reading a pipe would empty it.
            content = self.path.read_bytes()
        settings = json.loads(content if content.strip() else "{}")
        if not isinstance(settings, dict):
            raise ValueError("it is not a JSON object")
        return settings


class ClaudeCode:
    def __init__(self, command: Sequence[str]) -> None:
        self.is_the_command = _names_it(command[0])
        # As in `npx claude`, or `sh -c "claude -p hi"`.
        self.is_mentioned = self.is_the_command or any(
            _names_it(word) or _names_it(word.partition(" ")[0]) for word in command
        )
        flags = _flags_of(command[1:] if self.is_mentioned else [])
        self.starts_in_background = bool(flags.bg)
        self.all_sources = _sources(flags.settings)
        # Those that apply to this command, from the weakest to the strongest.
        self.sources = []
        if self.is_mentioned:
            kinds = {"global", "flag", "managed", *flags.setting_sources.split(",")}
            self.sources = [each for each in self.all_sources if each.kind in kinds]

    def can_outrank(self, name: str) -> bool:
        """By a `--settings` of ours. It takes only one, and managed settings win."""
        source = self.source_of(name)
        if source and source.kind == "managed":
            return False
        return self.is_the_command and all(each.kind != "flag" for each in self.sources)

    def users_own_variables(self) -> dict[str, str]:
        own = [source for source in self.sources if source.is_users_own]
        return {name: value for each in own for name, value in each.variables().items()}

    def source_of(self, name: str) -> SettingsSource | None:
        """The settings whose value for this variable wins, if any have one."""
        found = (each for each in reversed(self.sources) if name in each.variables())
        return next(found, None)

    def value_of(self, name: str) -> str:
        if source := self.source_of(name):
            return source.variables().get(name, "")
        return ""


def _names_it(word: str) -> bool:
    return bool(_PROGRAM.fullmatch(Path(word).name))


def _flags_of(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--settings", nargs="?")
    parser.add_argument("--setting-sources", nargs="?", const="")
    parser.add_argument("--bg", "--background", nargs="?", const=True)
    parser.set_defaults(setting_sources="user,project,local")
    return parser.parse_known_args(words)[0]


def _sources(flag: str | None) -> list[SettingsSource]:
    moved = os.environ.get("CLAUDE_CONFIG_DIR")
    user = Path(moved or Path.home() / ".claude").absolute() / "settings.json"
    here = Path.cwd()
    roots = (each for each in [here, *here.parents] if (each / ".git").exists())
    sources = [
        SettingsSource("global", Path(moved or Path.home(), ".claude.json")),
        SettingsSource("user", user),
    ]
    if (project := here / ".claude" / "settings.json") != user:
        sources.append(SettingsSource("project", project))
    for folder in dict.fromkeys([here, next(roots, here)]):
        sources.append(SettingsSource("local", folder / ".claude/settings.local.json"))
    if flag and flag.lstrip().startswith("{"):
        sources.append(SettingsSource("flag", None, flag))
    elif flag:
        sources.append(SettingsSource("flag", Path(flag).absolute()))
    managed = Path(_MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code"))
    parts = sorted(managed.glob("managed-settings.d/*.json"))
    for path in [managed / "managed-settings.json", *parts]:
        sources.append(SettingsSource("managed", path))
    return sources
