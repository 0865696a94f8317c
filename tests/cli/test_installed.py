"""The product as users install it, outside the checkout."""

import json
import os
import ssl
import subprocess
import sys
import tomllib

import httpx
import pytest

from mitm_stable_tools.cli.main import main
from tests.cli.test_probe import obedient
from tests.support.client import KEY, forwarded
from tests.support.commands import flow_of, run, save
from tests.support.model import Model
from tests.support.processes import BIN, ROOT, Server, free_port, mitmdump, wait_for
from tests.support.provider import Answer, Provider, certificate
from tests.support.wire import FIRST, WRAPPER, names


def environment(folder, *packages):
    uv = os.environ.get("UV", "uv")
    subprocess.run(
        [uv, "venv", "--quiet", "--python", sys.executable, folder], check=True
    )
    install = [uv, "pip", "install", "--quiet", "--no-compile-bytecode"]
    subprocess.run([*install, "--python", folder, *packages], check=True)
    return folder / "bin"


def serve(folder, *arguments, programs=BIN):
    port = free_port()
    return Server(
        [
            programs / "stable-tools",
            "serve",
            *arguments,
            "-p",
            port,
            "--set",
            f"confdir={folder}",
        ],
        port,
        {"HOME": str(folder)},
        cwd=folder,
    )


@pytest.mark.live
def test_the_script_needs_only_three_packages(provider, tmp_path):
    programs = environment(tmp_path / "env", "mitmproxy", "orjson", "pydantic")
    with mitmdump(tmp_path, provider.url, program=programs / "mitmdump") as proxy:
        assert WRAPPER in names(forwarded(proxy, provider, FIRST))


def wheel(folder):
    uv = os.environ.get("UV", "uv")
    subprocess.run([uv, "build", "--quiet", "--wheel", "-o", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the files that git would take, so that none is left out."""
    git = ["git", "--git-dir", folder / ".git", "--work-tree", ROOT]
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    subprocess.run([*git, "add", "--all"], cwd=ROOT, check=True)
    subprocess.run([*git, *author, "commit", "-qm", "Test"], cwd=ROOT, check=True)
    return f"git+{folder.as_uri()}"


def flows_in_the_demo(folder, programs):
    port = free_port()
    flags = ["--web", "--demo", "--no-web-open-browser", "--web-port", port]
    with serve(folder, *flags, "--set=web_password=test", programs=programs) as proxy:
        proxy.logged("Web server listening")
        url = f"http://127.0.0.1:{port}/flows?token=test"
        return wait_for(lambda: httpx.get(url, trust_env=False).json()[1:])


@pytest.mark.live
@pytest.mark.parametrize("source", [wheel, git_url])
def test_each_command_works_when_installed(provider, tmp_path, source):
    programs = environment(tmp_path / "env", source(tmp_path / "source"))
    tried = {"serve"}

    def installed(*arguments, **variables):
        tried.add(arguments[0])
        command = [programs / "stable-tools", *arguments]
        variables["HOME"] = str(tmp_path)
        return subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)

    metrics_port = free_port()
    flags = ["--record", "session", "--metrics-port", metrics_port, "--drain", 1]
    with serve(tmp_path, provider.url, *flags, programs=programs) as proxy:
        assert WRAPPER in names(forwarded(proxy, provider, FIRST))
        metrics = f"http://127.0.0.1:{metrics_port}/metrics"
        counted = "stable_tools_requests_total{"
        wait_for(lambda: counted in httpx.get(metrics, trust_env=False).text)
    assert "prefix intact" in str(flows_in_the_demo(tmp_path, programs))
    installed("scrub", "session", "scrubbed")
    for files in ([], ["scrubbed", "--html", "report.html"]):
        report = installed("replay", "--details", *files)
        assert "an estimate of 4 bytes a token" in report
    assert "<html" in (tmp_path / "report.html").read_text()
    port = str(free_port())
    stand_in = ["--to", f"http://127.0.0.1:{port}", "--provider-port", port]
    assert "1 passed" in installed("replay", "--check", *stand_in, "scrubbed")

    agent = [
        sys.executable,
        ROOT / "tests/cli/agent.py",
        "$OPENAI_BASE_URL/chat/completions",
    ]
    assert installed("run", "--upstream", provider.url, "--", *agent) == "Cron\n"
    wait_for(lambda: json.loads(installed("status", "--json"))["requests"] == 2)
    assert "0 misses in 2 requests" in installed("why")
    assert "key" in installed("status", "--by", "key")

    transcripts = str(ROOT / "tests/cli/transcripts")
    assert "would have prevented" in installed("audit", CLAUDE_CONFIG_DIR=transcripts)

    provider.answer = Model(obedient)
    probing = [provider.url, "--model", "any", "--pause", "0", "--rounds", "1"]
    assert json.loads(installed("probe", *probing, "--json", STABLE_TOOLS_API_KEY=KEY))

    assert tried == set(main.list_commands(None))
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert installed("--version") == f"stable-tools {version}\n"


def test_serve_for_a_url_prints_the_settings_and_appends_privately(provider, tmp_path):
    for _ in range(2):
        with serve(
            tmp_path,
            f"{provider.url}/v1/chat/completions",
            "--record",
            "session",
            "--anticache",
        ) as proxy:
            assert WRAPPER in names(forwarded(proxy, provider, FIRST))
    assert f"api_base: {proxy.url}/v1\n" in proxy.log
    assert (tmp_path / "session").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "session").read_bytes().count(b"client_request") == 2


def test_serve_for_a_provider_does_not_decrypt_other_hosts(tmp_path):
    tls, ca = certificate(tmp_path / "provider")
    with (
        Provider(lambda body: Answer([body]), tls) as other,
        serve(tmp_path, "DeepSeek") as proxy,
    ):
        trust = ssl.create_default_context(cafile=ca)
        assert (
            httpx.post(
                f"{other.url}/chat/completions",
                json=FIRST,
                proxy=proxy.url,
                verify=trust,
            ).json()
            == FIRST
        )
    assert f"NODE_EXTRA_CA_CERTS={tmp_path}/mitmproxy-ca-cert.pem" in proxy.log


@pytest.mark.parametrize(
    "target", ["deepsek", "ftp://host", "https://user:key@host", "http://host:port"]
)
def test_serve_refuses_what_it_cannot_place(target):
    assert run("serve", target).exit_code == 2


def test_serve_prints_both_places_to_stand(provider, tmp_path):
    with serve(tmp_path, f"{provider.url}/anthropic/v1/messages") as proxy:
        assert proxy.logged(f"ANTHROPIC_BASE_URL={proxy.url}/anthropic\n")
        assert proxy.logged(f"OPENAI_BASE_URL={proxy.url}/anthropic\n")


def test_serve_refuses_to_append_after_a_cut_flow(tmp_path):
    path = save(tmp_path / "session", flow_of(FIRST), flow_of(FIRST))
    path.write_bytes(cut := path.read_bytes()[:-50])
    done = run("serve", "--record", path)
    assert (done.exit_code, path.read_bytes()) == (2, cut)
    assert "truncated or damaged after 1 flows" in done.stderr


def test_the_demo_needs_a_browser():
    assert "--demo needs --web" in run("serve", "--demo").stderr
