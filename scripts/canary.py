"""Tries our wording on a tiny real model, with tasks that others wrote.

Each task of the Berkeley Function Calling Leaderboard (see canary_tasks.py) loads one
tool with a scripted search, and the next reply is the model's. The tasks run natively,
and then through the addon in mitmdump. llama.py serves the model. All that it keeps
stays in .live/canary.
"""

import argparse
import contextlib
import json
import sys
import tempfile
from pathlib import Path

import httpx
from canary_tasks import Leaderboard

from mitm_stable_tools.cli.probe.tasks import SEARCH
from scripts.llama import FOLDER, MODEL, served_model
from tests.support.processes import SCRIPT, mitmdump

CONTEXT_TOKENS = 8192
MAX_TOKENS = 256
# This model opens with its call if it makes one, so a long text is not waited for.
MAX_TEXT_CHARACTERS = 120


def ask(url, task, messages, tools, max_tokens):
    """Returns the reply's text, and its calls as a client would read them."""
    request = {
        "model": MODEL.stem,
        "messages": messages,
        "tools": tools,
        "temperature": 0,
        "max_tokens": max_tokens,
        "stream": True,
    }
    text = ""
    calls = {}
    with httpx.stream(
        "POST",
        f"{url}/v1/chat/completions",
        json=request,
        # With a key for each task, the addon carries nothing from one to the next.
        headers={"authorization": f"Bearer {task.id}"},
        timeout=600,
        trust_env=False,
    ) as response:
        response.raise_for_status()
        for delta in deltas(response):
            text += delta.get("content") or ""
            for piece in delta.get("tool_calls") or []:
                call = calls.setdefault(piece["index"], {"name": "", "arguments": ""})
                for field in call:
                    call[field] += piece["function"].get(field) or ""
            if calls and task.answer is None:
                break  # It is needless, whatever its arguments.
            if not calls and len(text) > MAX_TEXT_CHARACTERS:
                break
    return text, list(calls.values())


def deltas(response):
    for line in response.iter_lines():
        if line.startswith("data: {"):
            for choice in json.loads(line.removeprefix("data: ")).get("choices", []):
                yield choice["delta"]


def search_for(task):
    arguments = json.dumps({"query": f"select:{task.name}"})
    function = {"name": SEARCH["function"]["name"], "arguments": arguments}
    call = {"id": "call_1", "type": "function", "function": function}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {
            "role": "tool",
            "tool_call_id": "call_1",
            "content": f"Loaded tool {task.name}.",
        },
    ]


def outcome(leaderboard, task, calls):
    if not calls:
        return "no call"
    if task.answer is None:
        return "needless call"
    try:
        arguments = json.loads(calls[0]["arguments"] or "{}")
    except ValueError:
        return "wrong call"
    is_one_call = len(calls) == 1 and isinstance(arguments, dict)
    if is_one_call and leaderboard.is_right(task, calls[0]["name"], arguments):
        return "right call"
    return "wrong call"


def run_arm(arm, url, leaderboard, suite):
    outcomes = {}
    for task in leaderboard.sample(suite):
        if arm == "wrapped":  # The addon has to see the tools from before the load.
            ask(url, task, task.messages, [SEARCH], max_tokens=1)
        messages = task.messages + search_for(task)
        text, calls = ask(url, task, messages, [SEARCH, task.tool], MAX_TOKENS)
        result = outcome(leaderboard, task, calls)
        outcomes.setdefault(task.category, []).append(result)
        print(arm, task.id, result, json.dumps(calls or text), file=sys.stderr)
    for category, results in outcomes.items():
        counts = [f"{each} {results.count(each)}" for each in sorted(set(results))]
        print(f"{arm}, {len(results)} of {category}: {', '.join(counts)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tasks",
        choices=["tuning", "held-out"],
        default="tuning",
        help="choose a wording on tuning (the default), and then run held-out once",
    )
    parser.add_argument("--only", choices=["native", "wrapped"], help="run one arm")
    parser.add_argument(
        "--addon", type=Path, default=SCRIPT, help="another checkout's stable_tools.py"
    )
    parser.add_argument("--server", help="the URL of a llama-server that is running")
    arguments = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    leaderboard = Leaderboard(FOLDER / "bfcl")

    with contextlib.ExitStack() as stack:
        url = arguments.server or stack.enter_context(
            served_model("--ctx-size", CONTEXT_TOKENS)
        )
        if arguments.only != "wrapped":
            run_arm("native", url, leaderboard, arguments.tasks)
        if arguments.only != "native":
            confdir = stack.enter_context(tempfile.TemporaryDirectory())
            options = ["--set", f"stable_tools_models={MODEL.stem}"]
            options += [
                "--set",
                "stable_tools_always=true",
            ]  # though the model is small
            proxy = mitmdump(confdir, url, *options, script=arguments.addon)
            stack.enter_context(proxy)
            run_arm("wrapped", proxy.url, leaderboard, arguments.tasks)


if __name__ == "__main__":
    main()
