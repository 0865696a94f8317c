"""Says when a release of mitmproxy changes what internals.py and patches.py lean on.

Most uses are tried where their effect shows: in the other tests here, and for `run` and
`serve` in tests/cli/launch/.
"""

import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from mitm_stable_tools.proxy import TRIED_MITMPROXY
from tests.support.client import post
from tests.support.processes import BIN, ROOT, SCRIPT


def test_each_gives_what_we_expect(start):
    options = ["--set=tcp_timeout=600", "--set=early=yes", "--set=stranger=1"]
    proxy = start(*options, script=Path(__file__).with_name("internals_script.py"))
    assert post(proxy, b"").json() == {
        "unknown": ["stranger"],
        "early": "yes",
        "forgotten": [],
        "was_set": [True, False],
        "addresses": [["127.0.0.1", proxy.port]],
        "has_flow_list": False,
        "is_stopping": False,
    }
    proxy.stop()
    assert "stopping: True" in proxy.log


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ("del http.HttpStream.state_stream_response_body", "state_stream_response"),
        ("io.FlowWriter.add = lambda self, flow, options: None", "FlowWriter.add"),
        ("proxyauth.ProxyAuth.authenticate_http = lambda self, f: None", "<lambda>"),
    ],
)
def test_another_release_is_named_and_a_misfit_stops_the_start(tmp_path, change, part):
    (tmp_path / "sitecustomize.py").write_text(f"""
from mitmproxy import io, version
from mitmproxy.addons import proxyauth
from mitmproxy.proxy.layers import http
version.VERSION = "12.30.0"
{change}
""")
    done = subprocess.run(
        [BIN / "mitmdump", "-n", "-s", SCRIPT, f"--set=confdir={tmp_path}"],
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 1
    assert "this is mitmproxy 12.30.0, but" in done.stdout
    assert re.search(f"cannot work with mitmproxy 12.30.0, .*{part}", done.stdout)


def test_only_the_tried_release_is_installed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    major, minor = TRIED_MITMPROXY.split(".")
    bounds = f"mitmproxy>={major}.{minor},<{major}.{int(minor) + 1}"
    assert bounds in project["dependencies"]


def sources_with(pattern):
    package = ROOT / "addon" / "mitm_stable_tools"
    files = package.rglob("*.py")
    return {
        str(f.relative_to(package)) for f in files if re.search(pattern, f.read_text())
    }


def test_no_other_module_reaches_inside():
    inside = r"master\.addons|options\._|options\.deferred|mitmproxy\.(proxy|addons)\b"
    assert sources_with(inside) == {"proxy/internals.py", "proxy/patches.py"}


def test_only_the_wires_and_commands_that_write_traffic_know_a_wires_fields():
    fields = r'"(tool_calls|tool_use|input_schema|function_call|choices)"'
    folders = {name.rpartition("/")[0] for name in sources_with(fields)}
    others = {"/".join(each.split("/")[:2]) for each in folders if "wires/" not in each}
    assert others <= {"cli/probe", "cli/replay"}
