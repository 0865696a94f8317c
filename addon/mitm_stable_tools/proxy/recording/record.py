"""What we add to a flow. Its own bodies are what left the proxy; these, what came in.

docs/recordings.md describes the format. The bodies and the summary are bytes, which any
flow file can hold.
"""

from dataclasses import dataclass

from mitmproxy import flow, http
from pydantic import ValidationError

from ...core.jsontext import Object, dumps, loads
from ...core.limits import Unsupported
from ...core.providers import answering_model
from ...core.settings import Settings
from ...explain.summary import Summary
from ..web.labels import label

KEY = "stable_tools"
VERSION = 3
RELEASE = "0.3.0"  # as in pyproject.toml, which a script run from a clone cannot ask
_UNNAMED_RELEASES = {1: "0.1.0", 2: "0.1.0", 3: "0.2.0"}  # by the format they wrote


@dataclass
class Record:
    summary: Summary
    client_request: bytes | None = None  # None: the same as the flow's
    provider_reply: bytes | None = None
    release: str = RELEASE  # that made it

    def attach(self, to: flow.Flow, pending: bool = False) -> None:
        to.metadata[KEY] = {
            "version": VERSION,
            "release": self.release,
            "summary": dumps(self.summary.model_dump()),
            "client_request": self.client_request,
            "provider_reply": self.provider_reply,
        }
        label(to, self.summary, pending)


def record_of(source: flow.Flow) -> Record | None:
    stored = source.metadata.get(KEY)
    if stored is None:
        return None
    try:
        if (version := stored["version"]) > VERSION:
            message = (
                f"recording format {version} is from a newer version of stable-tools"
            )
            raise Unsupported(message)
        fields = loads(stored["summary"])
        if version < VERSION and isinstance(source, http.HTTPFlow):
            fields = _converted(fields, source)
        summary = Summary.model_validate(fields)
        release = str(stored.get("release") or _UNNAMED_RELEASES[version])
        bodies = stored["client_request"], stored["provider_reply"]
        return Record(summary, *bodies, release)
    except (KeyError, TypeError, AttributeError, ValidationError):
        raise Unsupported("the flow's stable-tools record is damaged") from None


def _converted(fields: Object, source: http.HTTPFlow) -> Object:
    """From format 1 or 2. A field that the flow cannot supply keeps its default."""
    response = source.response
    has_error = "the provider sent an error" in fields.get("problem", "")
    return {
        **fields,
        "answered_by": answering_model(fields["model"], source.request.pretty_host),
        "time": source.request.timestamp_start,
        "failed": response is None or response.status_code >= 300 or has_error,
        "settings": _still_valid(fields["settings"]),
    }


def _still_valid(settings: Object) -> Object:
    """Earlier releases accepted names and globs that could match nothing."""
    kept = dict(settings)
    for name in ("models", "search_tools"):
        kept[name] = [value for value in settings[name] if _is_valid(name, value)]
    return {name: value for name, value in kept.items() if name != "models" or value}


def _is_valid(name: str, value: str) -> bool:
    try:
        Settings.model_validate({name: [value]})
    except ValidationError:
        return False
    return True
