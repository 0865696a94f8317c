"""What the scripted model does: each turn's replies, and each reply's calls."""

import re

from tests.live.mcp_server import description
from tests.support.model import Model, replies_since, tool_names

TICKET, INVOICE = "mcp__tracker__create_ticket", "mcp__tracker__list_invoice"
FIRST_TICKET = {
    "title": 'Caf\u00e9 "menu" \U0001f30d',
    "name": "arguments",
    "details": {"tags": ["a", {"b": 2}], "none": None},
}


def _shell(command):
    return [("Bash", {"command": command, "description": "Print something"})]


def _search(query):
    return [("ToolSearch", {"query": query, "max_results": 5})]


def _pi_search(query):
    return [("tool_search", {"query": query, "limit": 2})]


SCENARIOS = {
    "eight-turns": [
        [_shell("echo hello")],
        [_shell("seq 1000 3500")],
        [_shell("seq 4000 7000")],
        [_search("select:CronList"), [("CronList", {})]],
        [_shell("seq 7000 9999")],
        [_search(f"select:{TICKET}"), [(TICKET, FIRST_TICKET)]],
        [_shell("echo again")],
        [[(TICKET, {"title": "second"}), ("CronList", {})]],
    ],
    "keyword-search": [
        [_shell("seq 1000 2000")],
        [_search("invoice"), [(INVOICE, {"title": "third quarter"})]],
    ],
    "pi": [
        [[("bash", {"command": "seq 1000 2000"})]],
        [_pi_search("create ticket"), [(TICKET, FIRST_TICKET)]],
        [_pi_search("list invoice"), [(INVOICE, {"title": "third quarter"})]],
    ],
}
_EVIDENCE = {
    TICKET: description("create", "ticket"),
    INVOICE: description("list", "invoice"),
    "CronList": "all cron jobs",
}


def expected_mcp_calls(scenario):
    calls = [call for turn in SCENARIOS[scenario] for reply in turn for call in reply]
    return [
        [name.removeprefix("mcp__tracker__"), arguments]
        for name, arguments in calls
        if name.startswith("mcp__")
    ]


def scripted_model(scenario):
    def decide(request):
        turn, replies = replies_since(request, re.compile(r"\[\[turn (\d+)\]\]"))
        searching = "ToolSearch" in tool_names(request)
        steps = [
            step
            for step in SCENARIOS[scenario][int(turn)]
            if searching or step[0][0] != "ToolSearch"
        ]
        return steps[replies] if replies < len(steps) else []

    return Model(decide, _EVIDENCE)
