"""Breaks the part of explaining that a request names in its header `x-fail-in`."""

from mitm_stable_tools.explain.history import History
from mitm_stable_tools.explain.observer import Observer
from mitm_stable_tools.explain.summary import Summary
from mitm_stable_tools.proxy.recording.record import Record

PARTS = {
    "observer": (Observer, "explain"),
    "summary": (Summary, "of"),
    "line": (Summary, "line"),
    "history": (History, "add"),
    "record": (Record, "attach"),
}
WHOLE = {name: vars(owner)[part] for name, (owner, part) in PARTS.items()}


def fail(*arguments, **options):
    raise RuntimeError("private words")


def requestheaders(flow):
    failing = flow.request.headers.get("x-fail-in")
    for name, (owner, part) in PARTS.items():
        setattr(owner, part, fail if name == failing else WHOLE[name])
