"""`stable-tools run` as a process, with an empty environment and a scratch home."""

import base64
import contextlib
import json
import os
import pty
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from tests.support.processes import BIN, free_port, wait_for
from tests.support.provider import Answer, Provider, certificate
from tests.support.wire import WRAPPED_REPLY, WRAPPER

AGENT = [sys.executable, "-m", "tests.cli.agent"]
CHAT = "$OPENAI_BASE_URL/chat/completions"
DEEPSEEK = "https://api.deepseek.com/chat/completions"


@pytest.fixture
def launch(tmp_path):
    def launch(*arguments, env=(), **options):
        environment = {
            "HOME": str(tmp_path),
            "PATH": f"{tmp_path}:/usr/bin:/bin",
            **dict(env),
        }
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        (tmp_path / "project").mkdir(exist_ok=True)
        command = [BIN / "stable-tools", "run", *map(str, arguments)]
        return subprocess.Popen(
            command,
            env=environment,
            cwd=tmp_path / "project",
            text=True,
            **streams | options,
        )

    return launch


@pytest.fixture
def run(launch):
    def run(*arguments, stdin="", **options):
        process = launch(*arguments, **options)
        out, err = process.communicate(stdin, timeout=120)
        return process.returncode, out, err

    return run


def python(code):
    return [sys.executable, "-c", code]


def listens(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url.strip()).port)) == 0


class Tunnel(socketserver.ThreadingTCPServer):
    """The user's own proxy. Whatever is asked for, it connects to one loopback port."""

    daemon_threads = True

    def __init__(self, port):
        self.asked = []
        self._port = port
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, client, address):
        if not (head := client.recv(65536)):
            return
        self.asked.append(head.decode())
        with (
            socket.create_connection(("127.0.0.1", self._port)) as server,
            contextlib.suppress(OSError),
        ):
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while True:
                [source, *_] = select.select([client, server], [], [])[0]
                if not (data := source.recv(65536)):
                    return
                (server if source is client else client).sendall(data)


@pytest.fixture
def beyond_a_proxy(tmp_path):
    tls, ca = certificate(tmp_path / "provider", ["api.deepseek.com", "other.invalid"])
    with (
        Provider(lambda _: Answer(WRAPPED_REPLY), tls) as provider,
        Tunnel(provider.server_port) as tunnel,
    ):
        yield (
            provider,
            tunnel,
            {
                "HTTPS_PROXY": f"http://me:p%40ss@{tunnel.address}",
                "SSL_CERT_FILE": str(ca),
            },
        )
        tunnel.shutdown()


def test_upstream_keeps_its_path_and_status_counts_the_run(run, provider, tmp_path):
    status, out, err = run("--upstream", f"{provider.url}/api/v4/", "--", *AGENT, CHAT)
    assert (status, out, provider.last_path) == (
        0,
        "Cron\n",
        "/api/v4/chat/completions",
    )
    assert err.startswith(
        "stable-tools: 2 requests, 90% of prompt tokens cached, 1 miss prevented"
    )
    later = subprocess.check_output(
        [BIN / "stable-tools", "status", "--json"], env={"HOME": tmp_path}
    )
    assert json.loads(later)["requests"] == 2


def test_two_variables_each_keep_their_own_upstream(run, provider):
    with Provider(lambda _: Answer(WRAPPED_REPLY)) as other:
        env = {
            "ANTHROPIC_BASE_URL": f"{other.url}/a",
            "OPENAI_BASE_URL": f"{provider.url}/o",
        }
        _, out, _ = run(*AGENT, CHAT, "$ANTHROPIC_BASE_URL/chat/completions", env=env)
    assert out == "Cron\nCron\n"
    assert (other.last_path, provider.last_path) == (
        "/a/chat/completions",
        "/o/chat/completions",
    )


def test_the_command_owns_the_streams_and_the_status(run, provider):
    code = "import sys; print(input().upper(), sys.argv[1:]); sys.exit(7)"
    status, out, err = run(
        "--upstream", provider.url, *python(code), "--log", "x", stdin="typed\n"
    )
    assert (status, out) == (7, "TYPED ['--log', 'x']\n")
    assert err.startswith("stable-tools: no request for a model came. If")


def test_ctrl_c_reaches_the_command_once_and_spares_the_proxy(launch, provider):
    code = f"""
import signal
from tests.cli.agent import converse
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", flush=True)
signal.sigwait([signal.SIGINT])
converse({CHAT!r})
print(signal.sigpending())
"""
    keyboard, terminal = pty.openpty()

    def own_terminal():
        os.login_tty(os.dup(terminal))

    process = launch("--upstream", provider.url, *python(code), preexec_fn=own_terminal)
    shown = b""
    for awaited, typed in ((b"ready", b"\x03"), (b"prevented", b"")):
        while awaited not in shown:
            assert select.select([keyboard], [], [], 60)[0], shown
            shown += os.read(keyboard, 1000)
        os.write(keyboard, typed)
    assert process.wait(60) == 0
    assert b"Cron\r\nset()" in shown


@pytest.mark.parametrize(
    ("how", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_no_proxy_outlives_the_launcher(launch, provider, how, status):
    code = "import os; print(os.environ['OPENAI_BASE_URL'], flush=True); input()"
    with launch("--upstream", provider.url, *python(code)) as process:
        url = process.stdout.readline()
        assert listens(url)
        process.send_signal(how)
        assert process.wait(60) == status
        wait_for(lambda: not listens(url))


def test_forward_runs_at_once_through_the_users_proxy_with_a_new_ca(
    run, beyond_a_proxy
):
    provider, tunnel, env = beyond_a_proxy
    command = [*AGENT, DEEPSEEK, "https://other.invalid/chat/completions"]
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: run(*command, env=env), range(3)))
    # The other host is tunnelled unread, so its reply is not unwrapped.
    assert [(status, out) for status, out, _ in runs] == [(0, f"Cron\n{WRAPPER}\n")] * 3
    assert {head.split()[1] for head in tunnel.asked} == {
        "api.deepseek.com:443",
        "other.invalid:443",
    }
    assert all(base64.b64encode(b"me:p@ss").decode() in head for head in tunnel.asked)
    assert provider.last_headers["authorization"] == "Bearer k"


def test_a_reverse_proxy_goes_through_the_users_proxy_too(run, beyond_a_proxy):
    provider, tunnel, env = beyond_a_proxy
    assert run("--upstream", "https://other.invalid", *AGENT, CHAT, env=env)[:2] == (
        0,
        "Cron\n",
    )
    assert base64.b64encode(b"me:p@ss").decode() in tunnel.asked[0]
    assert provider.last_headers["authorization"] == "Bearer k"


def test_a_provider_in_no_proxy_still_comes_to_us(run):
    code = "import os; print(os.environ['NO_PROXY'])"
    assert (
        run(*python(code), env={"no_proxy": ".deepseek.com,intranet"})[1]
        == "intranet,127.0.0.1,localhost\n"
    )


def test_traffic_to_another_host_is_named_as_the_likely_cause(run, beyond_a_proxy):
    _, _, err = run(
        *AGENT, "https://other.invalid/chat/completions", env=beyond_a_proxy[2]
    )
    assert "The command connected to other.invalid" in err


def test_traffic_for_another_model_is_named(run, provider):
    _, _, err = run(
        "--upstream", provider.url, "--set", "stable_tools_models=kimi*", *AGENT, CHAT
    )
    assert "2 requests came, but none for a selected model" in err


@pytest.mark.parametrize(
    ("arguments", "env", "status", "text"),
    [
        ([], {}, 2, "name the command"),
        (["--", "clade"], {}, 127, "command not found: clade"),
        (["--", __file__], {}, 126, "not executable"),
        (["--upstream", "api.deepseek.com", "true"], {}, 2, "give --upstream as http"),
        (
            ["true"],
            {"OPENAI_BASE_URL": "http://me:SECRET@host"},
            2,
            "give OPENAI_BASE_URL as",
        ),
        (
            ["--upstream", "http://127.0.0.1:PORT", "true"],
            {},
            2,
            "cannot reach http://127.0.0.1:",
        ),
        (["true"], {"ALL_PROXY": "socks5://127.0.0.1:1"}, 2, "ALL_PROXY is not"),
        (
            ["--set", "stable_tools_model=x", "true"],
            {},
            2,
            "did not start: there is no option",
        ),
    ],
)
def test_a_mistake_gets_one_line(run, arguments, env, status, text):
    got, _, err = run(
        *(each.replace("PORT", str(free_port())) for each in arguments), env=env
    )
    [line] = err.splitlines()
    assert got == status
    assert text in line
    assert "SECRET" not in line


@pytest.fixture
def settings(tmp_path, provider):
    """Writes a settings file. `claude` and `ocx` print their --settings file."""
    for name in ("claude", "ocx"):
        (tmp_path / name).write_text(
            '#!/bin/sh\necho started >&2\n[ "$1" = --settings ] && cat "$2"\n'
        )
        (tmp_path / name).chmod(0o700)

    def write(folder):
        path = tmp_path / folder / ".claude" / "settings.json"
        path.parent.mkdir(parents=True)
        block = {
            "ANTHROPIC_BASE_URL": f"{provider.url}/anthropic",
            "ANTHROPIC_AUTH_TOKEN": "SECRET",
        }
        path.write_text(json.dumps({"env": block}), encoding="utf-8-sig")
        return path

    return write


def test_claude_codes_own_settings_are_overridden_by_its_flag(run, settings, provider):
    content = (path := settings("")).read_bytes()
    [(name, url)] = json.loads(run("claude")[1])["env"].items()
    assert (name, urlsplit(url).path) == ("ANTHROPIC_BASE_URL", "/anthropic")
    assert urlsplit(url).port != provider.server_port
    assert path.read_bytes() == content


def test_a_projects_settings_are_named_before_the_start(run, settings):
    path = settings("project")
    _, out, err = run("claude")
    assert out == ""
    assert f"{path} sets ANTHROPIC_BASE_URL" in err.partition("started")[0]


def test_ocx_claude_is_warned_of(run, settings):
    before, _, after = run("ocx", "claude")[2].partition("started\n")
    assert "detached opencodex" in before
    assert "Likely cause: `ocx claude`" in after
