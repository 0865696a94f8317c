"""A stdio MCP server with made-up tools. Arguments: how many, and a log of calls."""

import itertools
import json
import sys

VERBS = ["create", "list", "close", "update", "export"]
NOUNS = ["ticket", "invoice", *(f"record{number}" for number in range(100))]
SCHEMA = {
    "type": "object",
    "properties": {
        "title": {"type": "string", "description": "One line, shown in overviews."},
        "name": {"type": "string", "description": "Who is responsible."},
        "details": {
            "type": "object",
            "description": "Any further fields, stored as they are given.",
        },
    },
    "required": ["title"],
}


def description(verb, noun):
    return (
        f"Will {verb} one {noun} in the team's tracker. The change is visible to "
        "everyone in the workspace at once, and is written to the audit trail with "
        "the caller's name. It fails if the workspace is archived, or if the caller "
        "lacks the right to edit it. The answer is the stored entry, as plain text."
    )


def answer(method, params):
    if method == "initialize":
        info = {"name": "tracker", "version": "1"}
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": info,
        }
    if method == "tools/list":
        pairs = itertools.islice(itertools.product(NOUNS, VERBS), int(sys.argv[1]))
        return {
            "tools": [
                {
                    "name": f"{v}_{n}",
                    "description": description(v, n),
                    "inputSchema": SCHEMA,
                }
                for n, v in pairs
            ]
        }
    if method == "tools/call":
        with open(sys.argv[2], "a") as log:  # noqa: PTH123
            print(json.dumps([params["name"], params["arguments"]]), file=log)
        return {"content": [{"type": "text", "text": "Stored."}]}
    return None


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" in message:
            result = answer(message["method"], message.get("params"))
            outcome = (
                {"result": result}
                if result
                else {"error": {"code": -32601, "message": "no such method"}}
            )
            print(
                json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}),
                flush=True,
            )
