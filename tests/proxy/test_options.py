import subprocess

import pytest
from mitmproxy.test import taddons

from mitm_stable_tools.proxy.options import Options
from tests.support.client import forwarded
from tests.support.processes import BIN, SCRIPT
from tests.support.wire import FIRST, WRAPPER, names


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("stable_tools=maybe", "stable_tools: boolean must be"),
        ("stable_tools_models=", "stable_tools_models: name at least one"),
        ("stable_tools_models=[glm", "is not a glob"),
        ("stable_tools_model=glm", "no option stable_tools_model"),
    ],
)
def test_a_bad_value_stops_the_start(tmp_path, option, message):
    command = [BIN / "mitmdump", "-n", "-s", SCRIPT, "--set", f"confdir={tmp_path}", "--set", option]
    done = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert done.returncode == 1
    assert message in done.stdout
    assert "Traceback" not in done.stdout + done.stderr


def test_models_may_be_typed_with_commas(start, provider):
    proxy = start("--set", "stable_tools_models=kimi*, Team-*")
    assert WRAPPER in names(forwarded(proxy, provider, {**FIRST, "model": "team-A"}))
    assert forwarded(proxy, provider, FIRST) == FIRST


def test_stream_large_bodies_is_warned_of(start, provider):
    proxy = start("--set", "stream_large_bodies=100")
    assert forwarded(proxy, provider, FIRST) == FIRST
    assert proxy.logged("bypass the rewrite") == proxy.logged("forwarded untouched: mitmproxy streamed it") == 1


@pytest.mark.parametrize(("hosts", "warnings"), [(["127.0.0.1", "::1"], 0), (["0.0.0.0", "::"], 1)])
def test_listening_beyond_loopback_is_warned_of(caplog, hosts, warnings):
    class Proxyserver:
        def listen_addrs(self):
            return [(host, 8080) for host in hosts]

    with taddons.context(Proxyserver()):
        Options().running()
    assert caplog.text.count("--listen-host 127.0.0.1") == warnings
