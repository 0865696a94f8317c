"""What `run` makes of Claude Code's settings. tests/live runs the real program."""

import json
import os
from pathlib import Path

import pytest

from mitm_stable_tools.cli.run.bypass import obstacles
from mitm_stable_tools.cli.run.claude_code import ClaudeCode
from mitm_stable_tools.cli.run.routing import Routing
from tests.support.user import AGENT, GATEWAY, UNWRAPPED, ask
from tests.support.wire import WRAPPER

URL = "https://gateway.invalid/anthropic"
SHOWS_ITSELF = "import json, os, sys; print(json.dumps([sys.argv[1:], {**os.environ}]))"


@pytest.fixture
def routing_of(user, monkeypatch):
    def routing_of(*command, folder=user.project):
        monkeypatch.setattr("os.environ", user.env)
        monkeypatch.chdir(folder)
        return Routing(ClaudeCode(command), None, [])

    return routing_of


def is_open(routing):
    return ("gateway.invalid", 443) in routing.hosts


def test_claude_gets_a_proxy_and_nothing_that_names_a_destination(user):
    user.program("claude", SHOWS_ITSELF)
    user.env["ANTHROPIC_BASE_URL"] = "https://api.deepseek.com/anthropic"
    user.settings(ANTHROPIC_BASE_URL=URL)
    done = user.run("claude", "--version")
    arguments, variables = json.loads(done.stdout)
    assert (arguments, done.stderr) == (["--version"], "")
    assert variables["ANTHROPIC_BASE_URL"] == user.env["ANTHROPIC_BASE_URL"]
    assert variables["https_proxy"] == variables["HTTPS_PROXY"]
    assert not {"NODE_USE_ENV_PROXY", "HTTP_PROXY"} & set(variables)


def test_upstream_outranks_the_settings_by_a_file_that_lasts(user, provider):
    user.program("claude", SHOWS_ITSELF)
    content = (path := user.settings(ANTHROPIC_BASE_URL=URL)).read_bytes()
    done = user.run("--upstream", provider.url, "claude")
    [flag, file], variables = json.loads(done.stdout)
    assert flag == "--settings"
    assert json.loads(Path(file).read_text()) == {
        "env": {"ANTHROPIC_BASE_URL": provider.url}
    }
    assert "OPENAI_BASE_URL" not in variables
    assert "--upstream" not in done.stderr
    assert path.read_bytes() == content


def test_upstream_beside_ones_own_settings_flag(user, provider):
    user.program("claude", SHOWS_ITSELF)
    own = user.settings("own.json", ANTHROPIC_BASE_URL=provider.url)
    command = ["--upstream", provider.url, "claude", "--settings", own]
    assert json.loads(user.run(*command).stdout)[0] == ["--settings", str(own)]
    user.settings("own.json", ANTHROPIC_BASE_URL=URL)
    done = user.run(*command)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"{own} sets another ANTHROPIC_BASE_URL" in done.stderr


def test_a_gateway_that_the_settings_name_later_is_opened(user, company):
    with user.launch(*AGENT) as agent:
        assert ask(agent, GATEWAY) == f"{WRAPPER}\n"
        user.settings(ANTHROPIC_BASE_URL=URL)
        assert ask(agent, GATEWAY) == UNWRAPPED


def test_settings_that_do_not_parse_are_named_before_the_start(user):
    user.program("claude", "import sys; sys.stderr.write('started')")
    path = user.write(".claude/settings.json", '{"env": {\n"A": "SECRET",}}')
    before = user.run("claude").stderr.partition("started")[0]
    assert f"cannot read {path}: " in before
    assert "line 2 column 1" in before
    assert "SECRET" not in before


@pytest.mark.parametrize(
    "name",
    [
        ".claude.json",
        ".claude/settings.json",
        "project/.claude/settings.local.json",
        "project/sub/.claude/settings.json",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_settings_file_opens_its_host(user, routing_of, name, encoding):
    user.write("project/.git", "")
    folder = user.write("project/sub/file", "").parent
    path = user.settings(name, ANTHROPIC_BASE_URL=URL)
    path.write_text(path.read_text(), encoding=encoding)
    assert is_open(routing_of("claude", folder=folder))


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["npx", "@anthropic-ai/claude-code@latest"], True),
        (["sh", "-c", "claude -p hi"], True),
        (["claude", "--setting-sources", "project,local"], False),
        (["claude", "--setting-sources=user", "-p", "--", "--settings"], True),
        (["pi", "--model", "claude-sonnet", "CLAUDE.md"], False),
    ],
)
def test_whose_settings_count(user, routing_of, command, expected):
    user.settings(ANTHROPIC_BASE_URL=URL)
    assert is_open(routing_of(*command)) == expected


def test_settings_on_the_command_line_open_their_host(routing_of):
    text = json.dumps({"env": {"ANTHROPIC_BASE_URL": URL}})
    assert is_open(routing_of("claude", f"--settings={text}"))


def test_settings_in_a_pipe_are_left_for_claude_code(routing_of):
    reader, writer = os.pipe()
    os.write(writer, b"{}")
    os.close(writer)
    routing_of("claude", "--settings", f"/dev/fd/{reader}")
    assert os.read(reader, 10) == b"{}"


def test_a_proxy_is_taken_from_the_users_settings_but_not_a_projects(user, routing_of):
    user.settings(HTTPS_PROXY="http://mine.invalid:1")
    path = user.settings("project/.claude/settings.json", HTTPS_PROXY="http://other:1")
    routing = routing_of("claude")
    assert routing.network.https.host == ("mine.invalid", 1)
    [line] = obstacles(routing)
    assert line.startswith(f"{path} sets HTTPS_PROXY, which we do not take")


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"https_proxy": "http://mine.invalid:1"}, "sets https_proxy"),
        ({"https_proxy": "", "HTTPS_PROXY": ""}, "sets https_proxy"),
        ({"no_proxy": "a, .invalid"}, ""),  # Our own settings file outranks it.
        ({"no_proxy": "localhost", "https_proxy": ""}, ""),
        ({"HTTPS_PROXY": "http://mine.invalid:1", "NODE_EXTRA_CA_CERTS": "ca"}, ""),
    ],
)
def test_only_settings_that_lead_around_us_are_named(
    user, routing_of, variables, named
):
    user.settings(ANTHROPIC_BASE_URL=URL, **variables)
    lines = list(obstacles(routing_of("claude")))
    assert len(lines) == bool(named)
    assert named in "".join(lines)


@pytest.mark.parametrize(
    "name", [".claude/settings.json", "project/.claude/settings.json"]
)
def test_a_routers_no_proxy_is_outranked_and_no_destination_named(user, name):
    user.program("claude", SHOWS_ITSELF)
    exempt = "127.0.0.1,localhost,intranet,::1"
    router = "http://127.0.0.1:3456"
    user.settings(name, ANTHROPIC_BASE_URL=router, NO_PROXY=exempt, no_proxy=exempt)
    done = user.run("claude", "-p")
    [flag, file, own], _ = json.loads(done.stdout)
    assert (flag, own, "around" in done.stderr) == ("--settings", "-p", False)
    assert json.loads(Path(file).read_text()) == {
        "env": {"NO_PROXY": "intranet", "no_proxy": "intranet"}
    }


@pytest.mark.parametrize("command", [["npx", "claude"], ["claude", "--settings", "{}"]])
def test_a_no_proxy_that_we_cannot_outrank_is_named(user, routing_of, command):
    user.settings(ANTHROPIC_BASE_URL=URL, no_proxy="a, .invalid")
    routing = routing_of(*command)
    [line] = obstacles(routing)
    assert "takes gateway.invalid around us" in line
    assert routing.outranking_variables() == {}


def test_a_switch_to_a_host_in_no_proxy_is_named(user, routing_of):
    user.env["NO_PROXY"] = "127.0.0.1"
    routing = routing_of("claude")
    user.settings(ANTHROPIC_BASE_URL="http://127.0.0.1:4000")
    [line] = obstacles(routing)
    assert line.endswith("with --host 127.0.0.1:4000")
