"""Compares the fixes on one eight-turn session of real Claude Code behind LiteLLM.

The provider is scripted, and the cache simulated; tokens are counted by DeepSeek's renderer and tokenizer.
"""

from mitm_stable_tools.cli.prices import DEFAULTS, cost
from tests.live.scenarios import expected_mcp_calls
from tests.live.stack import run_session

FIXES = {
    "No fix": {"addon": False},
    "`ENABLE_TOOL_SEARCH=false`": {"addon": False, "tool_search": False},
    "LiteLLM `deferred_tools: emulate`": {"addon": False, "emulate": True},
    "stable-tools": {},
}


def main():
    print(
        "| MCP tools | Fix | Requests | Prompt tokens | Uncached | Breaks | Prompt cost, deepseek-flash |"
    )
    print("|--:|---|--:|--:|--:|--:|--:|")
    for tools in (60, 281):
        for label, options in FIXES.items():
            outcome = run_session(
                "litellm-deepseek", "eight-turns", tools=tools, **options
            )
            if outcome["refused"] or outcome["mcp_calls"] != expected_mcp_calls(
                "eight-turns"
            ):
                raise SystemExit(
                    f"{label}: the session went wrong: {outcome['refused']} {outcome['mcp_calls']}"
                )
            prompt, cached, breaks = (
                sum(each[key] for each in outcome["served"])
                for key in ("prompt", "cached", "broke")
            )
            price = cost(DEFAULTS, "deepseek-flash", prompt, cached)
            cells = (
                tools,
                label,
                len(outcome["served"]),
                f"{prompt:,}",
                f"{prompt - cached:,}",
                breaks,
                f"${price:.4f}",
            )
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
