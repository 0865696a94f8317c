"""An `env` block in one of Claude Code's settings files overrides the environment.

Its `--settings` flag outranks them all, so that is how ours reach it. Only the user's
own file is believed about where traffic goes: a project's may be a stranger's.
"""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...core.jsontext import object_at, parse_object


def _block(path: Path) -> dict[str, str]:
    try:
        settings = parse_object(path.read_text(encoding="utf-8-sig")) or {}
    except (OSError, ValueError):
        return {}
    block = object_at(settings, "env")
    return {name: value for name, value in block.items() if isinstance(value, str)}


class ClaudeSettings:
    def __init__(self, command: Sequence[str]) -> None:
        home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        self._user_file = (home / "settings.json").absolute()
        project = Path.cwd() / ".claude"
        files = [
            project / "settings.local.json",
            project / "settings.json",
            self._user_file,
        ]
        self._blocks = {path: _block(path) for path in files}
        self.is_mentioned = any("claude" in Path(word).name.lower() for word in command)
        has_own = any(word.partition("=")[0] == "--settings" for word in command)
        self.can_override = Path(command[0]).stem.lower() == "claude" and not has_own

    @property
    def of_user(self) -> dict[str, str]:
        return self._blocks[self._user_file]

    def setting(self, names: Iterable[str]) -> dict[str, Path]:
        """For each of these variables that a file sets, the file that wins."""
        return {
            name: path
            for name in names
            for path in reversed(self._blocks)
            if name in self._blocks[path]
        }

    def is_users(self, path: Path) -> bool:
        return path == self._user_file


def with_variables(
    command: Sequence[str], values: dict[str, str], folder: Path
) -> list[str]:
    path = folder / "claude-settings.json"  # as text, a .cmd launcher would mangle it
    path.write_text(json.dumps({"env": values}), encoding="utf-8")
    return [command[0], "--settings", str(path), *command[1:]]
