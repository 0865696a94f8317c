"""The manual's CI job, word for word, in the repository of a tiny proxy."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.cli.translating import session_in
from tests.support.commands import run
from tests.support.processes import BIN, ROOT, free_port

START_PROXY = """#!{python}
import sys, threading
from tests.cli.translating import relay
from tests.support.provider import Provider

_, _, port, _, upstream = sys.argv
Provider(relay(int(upstream.rpartition(":")[2]), {habit}), port=int(port))
threading.Event().wait()
"""


def commands_and_variables():
    page = (ROOT / "docs" / "testing-a-proxy.md").read_text()
    workflow = page.partition("```yaml ci-job\n")[2].partition("```")[0]
    [job] = YAML(typ="safe").load(workflow)["jobs"].values()
    return [step["run"] for step in job["steps"] if "run" in step], set(job["env"])


def run_step(command, folder, variables):
    """As GitHub does, which also ends whatever a job has left running."""
    with subprocess.Popen(
        ["bash", "-e", "-c", command],
        cwd=folder,
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as step:
        try:
            output, _ = step.communicate(timeout=300)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(step.pid, signal.SIGKILL)
    return step.returncode, output


@pytest.mark.parametrize(
    ("installs", "habit", "status", "said"),
    [
        pytest.param(True, "None", 0, "1 passed", marks=pytest.mark.live),
        (False, "None", 0, "1 passed"),
        (False, "lambda body: body['tools'].pop(0)", 1, "1 tool did not arrive"),
    ],
)
def test_the_job(tmp_path, installs, habit, status, said):
    fixture = tmp_path / "recordings" / "load.mitm.xz"
    assert run("scrub", session_in(tmp_path), fixture).exit_code == 0
    script = tmp_path / "start-proxy"
    script.write_text(START_PROXY.format(python=sys.executable, habit=habit))
    script.chmod(0o755)

    (install, check), names = commands_and_variables()
    variables = {"SOURCE": ROOT, "PORT": free_port(), "UPSTREAM": free_port()}
    assert set(variables) == names
    variables = {name: str(value) for name, value in variables.items()}
    programs = BIN
    if installs:  # which needs a package index
        programs = tmp_path / "bin"
        places = {"UV_TOOL_DIR": tmp_path / "tools", "UV_TOOL_BIN_DIR": programs}
        given = os.environ | variables | places | {"UV_PYTHON": sys.executable}
        if uv := os.environ.get("UV"):
            given["PATH"] = f"{Path(uv).parent}:{given['PATH']}"
        installed, output = run_step(install, ROOT, given)
        assert installed == 0, output
    variables["PATH"] = f"{programs}:{os.defpath}"
    ended, output = run_step(check, tmp_path, variables)
    assert (ended, said in output) == (status, True), output
