"""`stable-tools run` as a command: its terminal, its options, and what it says."""

import json
import os
import pty
import select
import subprocess

import pytest

from mitm_stable_tools.cli.run import foreground
from tests.cli.agent import DEAF
from tests.support.processes import BIN, free_port
from tests.support.user import AGENT, CHAT, GATEWAY, UNWRAPPED, python
from tests.support.wire import WRAPPER


def test_upstream_keeps_its_path_and_status_counts_the_run(user, provider):
    done = user.run("--upstream", f"{provider.url}/api/v4/", "--", *AGENT, CHAT)
    assert (done.returncode, done.stdout) == (0, UNWRAPPED)
    assert provider.last_path == "/api/v4/chat/completions"
    assert provider.last_headers["host"] == f"127.0.0.1:{provider.server_port}"
    assert done.stderr.startswith(
        "stable-tools: 2 requests, 90% of prompt tokens cached, 1 miss prevented"
    )
    later = subprocess.check_output(
        [BIN / "stable-tools", "status", "--json"], env=user.env
    )
    assert json.loads(later)["requests"] == 2


def test_the_command_owns_the_streams_and_the_status(user):
    code = "import sys; print(input().upper(), sys.argv[1:]); sys.exit(7)"
    done = user.run(*python(code), "--log", "x", stdin="typed\n")
    assert (done.returncode, done.stdout) == (7, "TYPED ['--log', 'x']\n")
    assert done.stderr == "stable-tools: no request for a model came\n"


def test_ctrl_c_reaches_the_command_once_and_spares_the_proxy(user, provider):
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

    process = user.launch(
        "--upstream", provider.url, *python(code), preexec_fn=own_terminal
    )
    shown = b""
    for awaited, typed in ((b"ready", b"\x03"), (b"prevented", b"")):
        while awaited not in shown:
            assert select.select([keyboard], [], [], 60)[0], shown
            shown += os.read(keyboard, 1000)
        os.write(keyboard, typed)
    assert process.wait(60) == 0
    assert b"Cron\r\nset()" in shown
    assert b"restarted" not in shown


def test_the_terminals_process_loads_nothing_slow():
    """The proxy's process has to, and the command waits for both."""
    code = "import sys, mitm_stable_tools.cli.run.command; print(*sys.modules)"
    loaded = subprocess.check_output(python(code), text=True).split()
    assert not {"mitmproxy", "pydantic", "rich", "cryptography"} & set(loaded)


def test_a_projects_modules_do_not_stand_in_for_ours(user):
    for name in ("psutil", "orjson"):  # The keeper imports one, and the proxy both.
        user.write(f"project/{name}.py", "open('was-run', 'w')")
    assert user.run("true").returncode == 0
    assert not (user.project / "was-run").exists()


def test_files_are_private_and_named_as_typed(user, provider):
    user.write("note.py", "def done(): open('note', 'w').close()")
    user.run(
        *("--record", "100%done.mitm", "--log", "log", "--upstream", provider.url),
        *("--set", "scripts=~/note.py", *AGENT, CHAT),
    )
    modes = {path.name: path.stat().st_mode & 0o777 for path in user.project.iterdir()}
    assert modes == {"100%done.mitm": 0o600, "log": 0o600, "note": 0o600}
    assert (user.project / "100%done.mitm").read_bytes().count(b"client_request") == 2


def test_only_our_own_options_come_from_config_yaml(user, provider, secure_provider):
    config = """
mode: ["upstream:http://127.0.0.1:1"]
upstream_auth: "me:password"
ssl_insecure: true
save_stream_file: other-work.mitm
stable_tools_history: false
"""
    user.write(".mitmproxy/config.yaml", config)
    other_work = user.write("project/other-work.mitm", "kept")
    user.env["OPENAI_BASE_URL"] = provider.url
    user.env["ANTHROPIC_BASE_URL"] = secure_provider.url  # Nobody trusts its CA.
    done = user.run(*AGENT, CHAT, "$ANTHROPIC_BASE_URL/chat/completions")
    assert done.stdout == f"{UNWRAPPED}failed: HTTP Error 502: Bad Gateway\n"
    assert provider.last_headers["authorization"] == "Bearer k"
    assert secure_provider.last_body is None
    assert other_work.read_text() == "kept"
    assert not list(user.home.glob(".mitmproxy/*history*"))


def test_set_outranks_config_yaml(user, provider):
    user.write(".mitmproxy/config.yaml", "stable_tools_models: ['*']\nflow_detail: 2")
    done = user.run(
        *("--upstream", provider.url, "--log", "log"),
        *("--set", "stable_tools_models=kimi*", *AGENT, CHAT),
    )
    assert "2 requests came, but none for a selected model" in done.stderr
    assert "To select yours: --set 'stable_tools_models=*deepseek*," in done.stderr
    assert "authorization" not in (user.project / "log").read_text().lower()


def test_the_advice_for_an_unknown_gateway_works(user, company):
    done = user.run(*AGENT, GATEWAY)
    assert done.stdout == f"{WRAPPER}\n"
    advice = done.stderr.partition("If its model is there, add ")[2].split()
    assert advice == ["--host", "gateway.invalid"]
    assert user.run(*advice, *AGENT, GATEWAY).stdout == UNWRAPPED


def test_the_advice_for_a_local_server_works(user, provider):
    holding = f"import socket, time; s = socket.create_connection({provider.server_address}); time.sleep(3)"  # noqa: E501
    advice = user.run(*python(holding)).stderr.partition(", add ")[2].split()
    assert advice == ["--host", f"127.0.0.1:{provider.server_port}"]
    url = f"http://localhost:{provider.server_port}/chat/completions"
    assert user.run(*advice, *AGENT, url).stdout == UNWRAPPED
    said = user.run("--upstream", provider.url, *python(holding)).stderr
    assert "directly. Since it does not read the base URL that we export" in said


def test_an_agent_that_ignores_the_proxy_still_comes_by_its_base_url(user, provider):
    user.env["OPENAI_BASE_URL"] = f"{provider.url}/v1"
    assert user.run(*AGENT, DEAF, CHAT).stdout == UNWRAPPED
    assert provider.last_path == "/v1/chat/completions"


@pytest.mark.parametrize(
    ("arguments", "env", "status", "text"),
    [
        ([], {}, 2, "name the command"),
        (["--", "clade"], {}, 127, "command not found: clade"),
        (["--", __file__], {}, 126, "not executable"),
        (["--upstream", "api.deepseek.com", "true"], {}, 2, "give --upstream as http"),
        (["--upstream", "http://me:SECRET@host", "true"], {}, 2, "with no key"),
        (["--upstream", "http://127.0.0.1:PORT", "true"], {}, 2, "cannot reach http"),
        (["--host", "a.invalid,b.invalid", "true"], {}, 2, "give --host as NAME"),
        (["--log", "no/such/folder", "true"], {}, 2, "cannot write no/such"),
        (["--log", "a", "--record", "./a", "true"], {}, 2, "would damage"),
        (["true"], {"ALL_PROXY": "socks5://127.0.0.1:1"}, 2, "ALL_PROXY is not"),
        (["--set", "listen_host=0.0.0.0", "true"], {}, 2, "sets listen_host itself"),
        (["--set", "stable_tools_model=x", "true"], {}, 2, "there is no option"),
    ],
)
def test_a_mistake_gets_one_line(user, arguments, env, status, text):
    user.env |= env
    done = user.run(*(each.replace("PORT", str(free_port())) for each in arguments))
    [line] = done.stderr.splitlines()
    assert done.returncode == status
    assert text in line
    assert "SECRET" not in line


def test_a_command_is_not_looked_for_in_the_project(user, monkeypatch):
    user.program("project/claude", "")
    user.program("claude", "")
    monkeypatch.chdir(user.project)
    monkeypatch.setenv("PATH", f"{os.pathsep}{user.home}")  # An empty entry means here.
    assert foreground.located("claude") == str(user.home / "claude")


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        ("--model", "--model"),
        ("", '""'),
        ("a&b", '"a&b"'),
        ('say "hi" | more', '"say ""hi"" | more"'),
        ("%PATH%", '"%%cd:~,%PATH%%cd:~,%"'),
        ("C:\\my files\\", '"C:\\my files\\\\"'),
        ('a\\"&b', '"a\\\\""&b"'),
    ],
)
def test_an_argument_for_a_windows_launcher_stays_text(word, quoted):
    line = foreground.batch_command_line(["C:\\my npm\\claude.cmd", word])
    assert line.endswith(f' /c ""C:\\my npm\\claude.cmd" {quoted}"')


def test_a_line_break_for_a_windows_launcher_is_refused():
    with pytest.raises(foreground.CannotRun, match="line break"):
        foreground.batch_command_line(["claude.cmd", "one\ntwo"])
