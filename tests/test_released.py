"""What each release stored. tests/released/ is never regenerated."""

import json

import pytest
from mitmproxy import contentviews, io
from mitmproxy.test import taddons

from mitm_stable_tools.cli.replay.reporting import analyse
from mitm_stable_tools.core.plan import nudge
from mitm_stable_tools.proxy.recording.record import KEY, record_of
from mitm_stable_tools.proxy.web.view import StableToolsView
from tests.support.commands import run
from tests.support.processes import ROOT

RELEASED = ROOT / "tests" / "released"


def test_the_nudge_says_how_loaded_tools_are_called():
    text = nudge.with_names(f"{nudge.MARKER}`A`.", ["A", "use_loaded_tool"])
    assert text == (
        f"{nudge.MARKER}`A`, `use_loaded_tool`. Call these by their exact names, "
        "and any tool loaded later through `use_loaded_tool`."
    )


@pytest.mark.parametrize(
    ("version", "failed", "failed_requests"), [(1, [], 0), (2, [2, 3], 3), (3, [2], 1)]
)
def test_a_recording_of_each_format_opens_whole(
    tmp_path, version, failed, failed_requests
):
    path = RELEASED / f"recording-{version}.mitm"
    flows = io.read_flows_from_paths([path])
    for number, flow in enumerate(flows, 1):
        stored = flow.metadata[KEY]
        record = record_of(flow)
        summary = record.summary
        fields = json.loads(stored["summary"])
        fields["settings"]["search_tools"] = []  # format 2's is no tool's name
        assert stored["version"] == version
        assert holds(summary.model_dump(mode="json"), fields)
        assert record.client_request == stored["client_request"]
        assert record.provider_reply == stored["provider_reply"]
        assert summary.time == pytest.approx(flow.request.timestamp_start, abs=1)
        assert summary.broke == fields["verdict"].startswith("cache break")
        assert summary.answered_by == "deepseek-flash"
        assert summary.failed == (number in failed)
        with taddons.context():
            view = StableToolsView().prettify(b"", contentviews.Metadata(flow=flow))
        assert fields["verdict"][:30] in view

    report = analyse([path])
    assert (len(report.requests), report.problems) == (len(flows), [])
    assert report.with_addon.breaks == ["the system prompt changed"]
    assert report.failed_requests == failed_requests
    assert run("scrub", path, tmp_path / "scrubbed").exit_code == 0
    assert len(analyse([tmp_path / "scrubbed"]).requests) == len(flows)


def holds(whole, part):
    """Later formats may add fields at any depth."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], part[key]) for key in part)
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part
