"""Runs the `stable-tools` command, and makes flow files for it."""

import json

from click.testing import CliRunner
from mitmproxy import http, io
from mitmproxy.test import tflow

from mitm_stable_tools.cli.main import main

from .wire import reply


def run(*arguments, **options):
    return CliRunner().invoke(
        main, list(map(str, arguments)), catch_exceptions=False, **options
    )


def report_of(*arguments):
    done = run("replay", "--json", *arguments)
    return done.exit_code, json.loads(done.stdout)


def flow_of(
    body, events=None, url="https://api.deepseek.com/chat/completions", headers=None
):
    """As recorded without the addon."""
    request = http.Request.make(
        "POST",
        url,
        json.dumps(body),
        {"content-type": "application/json", **(headers or {})},
    )
    response = http.Response.make(
        200, b"".join(events or reply()), {"content-type": "text/event-stream"}
    )
    return tflow.tflow(req=request, resp=response)


def save(path, *flows):
    with path.open("wb") as file:
        for flow in flows:
            io.FlowWriter(file).add(flow)
    return path
