"""Every file in recordings/ is a regression test."""

import json

import pytest
from mitmproxy import io

from mitm_stable_tools.cli.flows import recorded
from mitm_stable_tools.cli.replay.command import analyse
from mitm_stable_tools.proxy.view import StableToolsView, contentviews
from tests.support.client import post
from tests.support.processes import ROOT
from tests.support.provider import Answer
from tests.support.wire import WRAPPER, received_calls

FILES = sorted((ROOT / "recordings").iterdir())
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)


@each_file
def test_it_replays_with_no_break_and_no_wrong_call(path):
    report = analyse([path])
    assert (report.breaks, report.wrong_calls, report.problems) == (0, 0, [])


@each_file
def test_through_mitmdump_the_client_gets_the_recorded_calls(path, proxy, provider):
    for exchange in filter(None, map(recorded, io.read_flows_from_paths([path]))):
        provider.answer = lambda _, reply=exchange.provider_reply: Answer([reply])
        response = post(proxy, exchange.client_request, exchange.flow.request.path, key=path.name)
        assert received_calls(response.content) == received_calls(exchange.client_reply)
        if exchange.summary and exchange.summary.rewritten and exchange.wire == "chat":
            assert WRAPPER in json.dumps(json.loads(provider.last_body)["tools"])
            assert "forwarded one (+)" in StableToolsView().prettify(b"", contentviews.Metadata(flow=exchange.flow))


def test_they_stay_small():
    assert 0 < sum(path.stat().st_size for path in FILES) < 8_000_000
