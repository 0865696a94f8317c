"""Whatever becomes of the log, requests are served, and the failure is said once."""

import os
import subprocess

import psutil

from mitm_stable_tools.cli import log_output
from tests.support.client import post
from tests.support.processes import BIN, free_port, wait_for
from tests.support.user import AGENT, CHAT, UNWRAPPED, ask
from tests.support.wire import FIRST


def test_run_serves_and_restarts_when_no_byte_can_be_written(user, provider):
    files = ["--log", "log", "--record", "flows"]
    with user.launch("--upstream", provider.url, *files, *AGENT) as run:
        assert ask(run, CHAT) == UNWRAPPED
        ours = {
            each.cmdline()[-1].rpartition(".")[2]: each for each in user.processes()
        }
        for name in ("keeper", "proxy"):
            ours[name].rlimit(psutil.RLIMIT_FSIZE, (0, 0))
        assert [ask(run, CHAT) for _ in range(3)] == [UNWRAPPED] * 3
        ours["proxy"].kill()
        wait_for(lambda: ask(run, CHAT) == UNWRAPPED, 60)
        said = run.communicate(timeout=60)[1]
    assert "restarted 1 time" in said
    assert said.count("cannot write the log (File too large)") == 1
    assert said.count("recording stopped") == 1


def test_a_mistake_is_named_though_the_log_is_a_device(user):
    done = user.run("--log", "/dev/full", "--set", "stable_tools_model=x", "true")
    assert (done.returncode, "there is no option" in done.stderr) == (2, True)


def test_the_log_may_be_a_pipe(user, provider):
    done = user.run("--log", "/dev/stderr", "--upstream", provider.url, *AGENT, CHAT)
    assert (done.stdout, "first request rewritten" in done.stderr) == (UNWRAPPED, True)


def test_serve_goes_on_without_its_output(user, provider):
    port = free_port()
    command = [BIN / "stable-tools", "serve", provider.url, "-p", str(port)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=user.env, **pipes) as serve:
        try:
            assert any("listening" in line for line in serve.stdout)
            serve.stdout.close()
            serve.url = f"http://127.0.0.1:{port}"
            assert [post(serve, FIRST).status_code for _ in range(3)] == [200] * 3
        finally:
            serve.terminate()
        assert serve.stderr.read().count("cannot write the log (Broken pipe)") == 1
    assert serve.returncode == 0


def test_a_pipe_that_nobody_reads_holds_nothing_up(monkeypatch):
    monkeypatch.setattr(log_output, "_CLOSE_SECONDS", 0)
    reader, writer = os.pipe()
    said = []
    log = log_output.LogOutput(os.fdopen(writer, "w"), said.append)
    for _ in range(20_000):
        log.write("x" * 100)
    log.finish()
    assert said == [
        "cannot write the log (nothing reads it). Requests are still served"
    ]
    os.close(reader)
