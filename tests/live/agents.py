"""Each real agent: its files, and its command and environment for one turn."""

import json

from tests.live.routes import TOKEN, written
from tests.live.stack import MODULES

# Past its own wait, an agent goes on without the MCP tools that the script loads.
_MCP_WAIT_MS = "120000"


def claude_program():
    return next(MODULES.glob("@anthropic-ai/claude-code-linux-*64/claude"))


def claude(route, turn, home, mcp, tool_search):
    config = written(home / "mcp.json", json.dumps({"mcpServers": {"tracker": mcp}}))
    variables = {
        "ANTHROPIC_AUTH_TOKEN": TOKEN,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": _MCP_WAIT_MS,
        "MCP_TIMEOUT": _MCP_WAIT_MS,
    }
    for size in ("HAIKU", "SONNET", "OPUS"):
        variables[f"ANTHROPIC_DEFAULT_{size}_MODEL"] = route.model
    if not tool_search:
        variables["ENABLE_TOOL_SEARCH"] = "false"
    network = {"ANTHROPIC_BASE_URL": route.base_url}
    if route.no_proxy:
        network |= dict.fromkeys(["NO_PROXY", "no_proxy"], route.no_proxy)
    if route.in_settings:
        written(home / ".claude" / "settings.json", json.dumps({"env": network}))
    else:
        variables |= network
    command = [
        claude_program(),
        "-p",
        f"Go on. [[turn {turn}]]",
        "--model",
        route.model,
    ]
    command += ["--mcp-config", config, "--permission-mode", "default"]
    command += ["--allowedTools", "Bash,CronList,mcp__tracker"]
    command += ["--output-format", "stream-json", "--verbose"]
    return [*command, "--continue"] if turn else command, variables


def pi(route, turn, home, mcp, tool_search):
    servers = {"mcpServers": {"tracker": {**mcp, "exposure": "deferred"}}}
    written(home / ".pi" / "agent" / "mcp.json", json.dumps(servers))
    command = [MODULES / ".bin" / "pi", "--model", route.model, "--mode", "json"]
    command += ["-p", f"Go on. [[turn {turn}]]"]
    variables = {"DEEPSEEK_API_KEY": "sk-dummy-0123456789", "PI_OFFLINE": "1"}
    return [*command, "--continue"] if turn else command, variables
