"""A run's proxy is up for as long as something needs it, and serves nobody else."""

import base64
import http.client
import signal
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.support.processes import wait_for
from tests.support.user import AGENT, CHAT, DEEPSEEK, UNWRAPPED, ask, python

SHOWS_ITS_PROXY = ["sh", "-c", "echo $HTTPS_PROXY; exec cat"]


def ours(user, module):
    name = f"mitm_stable_tools.cli.run.{module}"
    [process] = [each for each in user.processes() if name in each.cmdline()]
    return process


def test_nothing_is_left_when_run_returns_but_the_files_that_it_named(user):
    done = user.run("sh", "-c", "echo $NODE_EXTRA_CA_CERTS $SSL_CERT_FILE")
    assert user.processes() == []
    for path in done.stdout.split():
        assert "BEGIN CERTIFICATE" in (user.home / path).read_text()
    assert user.run(*done.args).stdout == done.stdout


def test_a_signal_goes_on_to_the_command(user):
    with user.launch(*SHOWS_ITS_PROXY) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 143
        assert user.processes() == []


def test_the_proxy_stays_for_a_command_whose_run_was_killed(user, provider):
    with user.launch("--upstream", provider.url, *AGENT) as process:
        assert ask(process, CHAT) == UNWRAPPED
        process.kill()
        process.wait()
        assert ask(process, CHAT) == UNWRAPPED


def test_the_proxy_stays_for_what_the_command_left_running(user, company):
    code = f"import subprocess; subprocess.Popen({AGENT}, start_new_session=True)"
    with user.launch(*python(code)) as process:
        assert process.wait(60) == 0
        assert "the proxy stays up for what" in process.stderr.readline()
        assert ask(process, DEEPSEEK) == UNWRAPPED


def test_a_killed_proxy_comes_back_and_keeps_its_recording(user, provider):
    recording = user.project / "flows"
    options = ["--upstream", provider.url, "--set", "save_stream_file=flows"]
    with user.launch(*options, *AGENT) as process:
        assert ask(process, CHAT) == UNWRAPPED
        wait_for(lambda: recording.read_bytes().count(b"client_request") == 2)
        ours(user, "proxy").kill()
        wait_for(lambda: ask(process, CHAT) == UNWRAPPED, 60)
        said = process.communicate(timeout=60)[1]
    assert "the proxy died and was restarted 1 time" in said
    assert recording.read_bytes().count(b"client_request") == 4


def test_a_killed_keeper_takes_the_proxy_with_it_and_that_is_said(user):
    with user.launch(*SHOWS_ITS_PROXY) as process:
        process.stdout.readline()
        proxy = ours(user, "proxy")
        ours(user, "keeper").kill()
        wait_for(lambda: proxy not in user.processes())
        assert "the proxy died" in process.communicate(timeout=60)[1]


def test_a_client_without_the_secret_is_refused(user, provider):
    target = f"127.0.0.1:{provider.server_port}"
    wrong = {"Proxy-Authorization": f"Basic {base64.b64encode(b'run:x').decode()}"}
    attempts = [
        ("POST", f"http://{target}/v1/messages", {}),
        ("POST", f"http://{target}/v1/messages", wrong),
        ("POST", "/v1/messages", {"Host": target}),
        ("POST", f"/guess/http/{target}/v1/messages", {}),
        ("GET", "//report", {}),
        ("CONNECT", target, {}),
        ("CONNECT", target, wrong),
        ("CONNECT", target, {"Proxy-Authorization": "Basic \xe9"}),
    ]
    provider.last_body = None
    options = ["--upstream", provider.url, "--record", "flows"]
    with user.launch(*options, *SHOWS_ITS_PROXY) as process:
        port = urlsplit(process.stdout.readline()).port
        for method, path, headers in attempts:
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
                client.request(method, path, headers=headers)
                assert client.getresponse().status == 407, (method, path)
    assert provider.last_body is None
    assert (user.project / "flows").read_bytes() == b""


@pytest.mark.parametrize("url", [CHAT, "http://gateway.invalid/chat/completions"])
def test_no_secret_is_in_a_command_line_log_or_recording(user, company, url):
    """The agent has printed its environment, so its prompt holds the run's secret."""
    code = f"""
import os
from tests.cli import agent
print(os.environ["HTTPS_PROXY"], flush=True)
agent.LONG_LOADED["messages"].append({{"role": "user", "content": os.environ["HTTPS_PROXY"]}})
agent.converse({url!r})
input()
"""  # noqa: E501
    user.env["HTTP_PROXY"] = company.url
    options = ["--upstream", "http://gateway.invalid", "--record", "a", "--log", "b"]
    with user.launch(*options, *python(code)) as process:
        secret = urlsplit(process.stdout.readline()).password
        assert process.stdout.readline() == UNWRAPPED
        seen = [word for each in user.processes() for word in each.cmdline()]
        seen += process.communicate("\n", timeout=60)
    seen += [(user.project / name).read_text("latin-1") for name in "ab"]
    assert "client_request" in seen[-2]
    assert secret not in str(company.plain.last_headers) + company.plain.last_path
    as_header = base64.b64encode(f"run:{secret}".encode()).decode()
    for text in (secret, as_header, "p%40ss", "p@ss", company.authorization[6:]):
        assert text not in "".join(seen)
