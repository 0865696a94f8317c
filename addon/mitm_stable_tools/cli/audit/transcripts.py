"""Finds Claude Code's transcripts, and reads their requests. It keeps no message.

A transcript is JSON Lines. Each line names its parent, so a file is a tree, in which
rewinds and subagents are branches.
"""

import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import orjson

from ...core import jsontext
from ...core.limits import Unsupported
from .copies import Copies
from .requests import (
    Link,
    Links,
    LoggedRequest,
    PromptShape,
    Transcript,
    request_at,
)

_BATCH_BYTES = 256 * 1024
_RECENT_IDS = 20_000
_LATEST_TIME = 2**33  # seconds; the year 2242
_ANTHROPICS_IDS = ("msg_01", "msg_bdrk_", "msg_vrtx_")
# What a line raises if it is not JSON, or if a field of it has the wrong type.
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, Unsupported)

type Line = dict[str, Any]


def folders() -> list[Path]:
    if chosen := os.environ.get("CLAUDE_CONFIG_DIR"):
        return [Path(os.path.expanduser(chosen), "projects")]  # noqa: PTH111
    home = Path.home()
    return [home / ".claude" / "projects", home / ".config" / "claude" / "projects"]


class TranscriptReader:
    def __init__(self, folders: list[Path]) -> None:
        self.damaged_lines = 0
        self.unreadable: list[str] = []  # files and folders, each with the reason
        self.total_bytes = 0
        self.files: dict[Path, Transcript] = {}
        self._copies = Copies()
        self._links = Links()
        self._loaders: list[Link] = []
        self._shapes: dict[str, PromptShape] = {}  # by `shapeHash`
        self._unanswered: dict[str, PromptShape] = {}  # by an `api-request` line's id
        self._shared: dict[Any, Any] = {}  # one copy of each name, shape and line
        self._transcript = Transcript("")
        self._time = 0.0
        self._last_reply_line: object = None  # its uuid
        self._entered: set[str] = set()  # folders, by their real paths
        for folder in folders:
            self._find(folder)

    def read(self, advance: Callable[[int], object]) -> list[LoggedRequest]:
        """`advance` is told of the bytes as they are read."""
        for path, transcript in self.files.items():
            self._transcript = transcript
            try:
                self._read_file(path, advance)
            except OSError as error:
                self._skip(error, path)
        self._links.settle()
        for loader in filter(None, map(request_at, self._loaders)):
            loader.loaded_tool = True
        self._links = Links()
        copies, self._copies = self._copies, Copies()
        return copies.requests()

    def _find(self, projects: Path) -> None:
        walk = projects.walk(on_error=self._skip, follow_symlinks=True)
        for folder, inner, names in walk:
            real = os.path.realpath(folder)
            if real in self._entered:  # links can lead in a circle
                inner.clear()
                continue
            self._entered.add(real)
            inner.sort()
            for path in sorted(folder / name for name in names):
                try:
                    if path.suffix == ".jsonl" and path.is_file():
                        self.total_bytes += path.stat().st_size
                        project = path.relative_to(projects).parts[0]
                        self.files[path] = Transcript(project)
                except OSError as error:
                    self._skip(error)

    def _skip(self, error: OSError, path: Path | None = None) -> None:
        if not isinstance(error, FileNotFoundError):
            self.unreadable.append(f"{path or error.filename} ({error.strerror})")

    def _read_file(self, path: Path, advance: Callable[[int], object]) -> None:
        self._time = min(path.stat().st_mtime, _LATEST_TIME)
        self._unanswered.clear()
        with path.open("rb", buffering=_BATCH_BYTES) as file:
            while batch := file.readlines(_BATCH_BYTES):
                self._read_lines(batch)
                advance(sum(map(len, batch)))
                if len(self._links.recent) > _RECENT_IDS:
                    self._links.pack()

    def _read_lines(self, batch: list[bytes]) -> None:
        recent = self._links.recent
        for text in batch:
            try:
                try:
                    line = orjson.loads(text)
                except orjson.JSONDecodeError:
                    # orjson refuses half of an emoji, which JavaScript does write.
                    line = jsontext.loads(text)
                kind = line.get("type")
                uuid = line.get("uuid")
                if uuid is None and kind != "assistant":
                    self._read_side_line(kind, line)
                    continue
                # This becomes the nearest request at or above the line.
                nearest = parent = line.get("parentUuid")
                if parent is not None:
                    try:
                        nearest = recent[parent]
                    except KeyError:
                        nearest = self._links.later(parent)
                if kind == "assistant":
                    nearest = self._read_reply(line, nearest)
                elif kind == "user":
                    content = line.get("message", {}).get("content")
                    if type(content) is list:
                        self._read_results(content)
                elif kind == "system" and line.get("subtype") == "compact_boundary":
                    nearest = None
                recent[uuid] = nearest
            except _DAMAGE:
                self.damaged_lines += not text.isspace()

    def _read_reply(self, line: Line, above: Link) -> Link:
        message = line["message"]
        if message.get("model") == "<synthetic>" or line.get("isApiErrorMessage"):
            return above
        usage = message.get("usage") or {}
        fresh = usage.get("input_tokens") or 0
        cached = usage.get("cache_read_input_tokens") or 0
        written = usage.get("cache_creation_input_tokens") or 0
        output = usage.get("output_tokens") or 0
        if fresh | cached | written | output < 0:  # `|` raises for all but integers
            raise ValueError("a counter is negative")

        prompt = fresh + cached + written
        if type(above) is LoggedRequest and self._continues(
            above, line, prompt, cached
        ):
            request = above
        else:
            request = self._new_request(line, message, above)
        self._last_reply_line = line.get("uuid")
        request.consider(prompt, cached, written, output)
        if message.get("stop_reason"):
            request.has_stopped = True
        if self._unanswered and request.shape is None:
            request.shape = self._unanswered.pop(line.get("requestRef", ""), None)
        for block in message.get("content") or ():
            if "id" in block:
                self._links.recent[block["id"]] = request
                request.made_call = True
        return request

    def _continues(
        self, above: LoggedRequest, line: Line, prompt: int, cached: int
    ) -> bool:
        """Whether the line is another block of the reply above it."""
        if above.reply_id != hash(line["message"]["id"]):
            return False
        if line["parentUuid"] == self._last_reply_line:
            return True
        # A result stands between them, as it does between two replies of one id.
        return not above.is_final or (above.prompt, above.cached) == (prompt, cached)

    def _new_request(self, line: Line, message: Line, above: Link) -> LoggedRequest:
        transcript = self._transcript
        if not transcript.directory:
            transcript.directory = str(line.get("cwd") or "")
            transcript.session = str(line.get("sessionId") or "")
        try:
            time = datetime.fromisoformat(line["timestamp"]).timestamp()
        except (*_DAMAGE, OverflowError, OSError):
            time = 0
        if 0 < time < _LATEST_TIME:  # else the last time that we know of stands in
            self._time = time
        model = str(message.get("model") or "unknown")
        request = LoggedRequest(
            transcript,
            hash(message["id"]),
            self._shared.setdefault(model, model),
            self._time,
            message["id"].startswith(_ANTHROPICS_IDS),
        )
        request.previous = above
        self._copies.add(request)
        return request

    def _read_results(self, content: list[Line]) -> None:
        for block in content:
            parts = block.get("content")
            if type(parts) is list and any(map(_is_reference, parts)):
                # The result of a parallel call need not descend from that call.
                call = block["tool_use_id"]
                links = self._links
                self._loaders.append(links.recent.get(call) or links.later(call))

    def _read_side_line(self, kind: object, line: Line) -> None:
        """Lines outside the tree. Two kinds tell what stood ahead of the messages."""
        if kind == "api-request" and line.get("shapeHash") in self._shapes:
            config = line.get("params", {}).get("output_config") or {}
            effort = str(config.get("effort") or "")
            shape = self._shapes[line["shapeHash"]]._replace(effort=effort)
            self._unanswered[line["id"]] = self._shared.setdefault(shape, shape)
        elif kind == "api-request-shape" and line["shapeHash"] not in self._shapes:
            tools = line["shape"].get("tools") or []
            lines = _system_text(line["shape"].get("system") or "").split("\n")
            self._shapes[line["shapeHash"]] = PromptShape(
                tuple(map(self._shared.setdefault, lines, lines)),
                hash(jsontext.dumps(tools)),
                any(tool.get("name") == "ToolSearch" for tool in tools),
                effort="",
            )


def _system_text(system: str | list[Line]) -> str:
    if isinstance(system, str):
        return system
    return "\n".join(block["text"] for block in system)


def _is_reference(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") == "tool_reference"
