"""Makes a scrubbed recording from captured requests, sent through mitmdump.

A capture is xz-compressed JSON Lines of {path, request, response}, bodies as text,
taken without the addon. The provider is scripted: it makes the captured calls, and its
counters come from a simulated cache.
"""

import argparse
import json
import lzma
import tempfile
from pathlib import Path

from mitm_stable_tools.cli.scrub.command import scrub
from tests.support.client import post
from tests.support.dialects import dialect_of
from tests.support.model import Model
from tests.support.processes import mitmdump
from tests.support.provider import Answer, Provider


def send(exchange, proxy, provider, model, arguments):
    reply = exchange["response"].encode()
    request = json.loads(exchange["request"])
    request["model"] = arguments.model or request["model"]
    if arguments.as_captured:
        provider.answer = lambda _: Answer([reply])
    else:
        calls = dialect_of(exchange["path"]).calls(reply)
        wanted = [(name, json.loads(text or "{}"), id_) for id_, name, text in calls]
        model.decide = lambda _: wanted
    post(proxy, request, exchange["path"]).raise_for_status()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--first", type=int, help="keep only this many requests")
    parser.add_argument("--model", help="ask for this model instead")
    parser.add_argument(
        "--as-captured",
        action="store_true",
        help="answer with the captured replies, for a wire that needs no wrapper",
    )
    arguments = parser.parse_args()
    with lzma.open(arguments.capture) as lines:
        exchanges = [json.loads(line) for line in lines][: arguments.first]
    model = Model(None)
    with tempfile.TemporaryDirectory() as folder, Provider(model) as provider:
        raw = Path(folder, "raw")
        with mitmdump(folder, provider.url, "-w", raw) as proxy:
            for exchange in exchanges:
                send(exchange, proxy, provider, model, arguments)
        scrub([str(raw), str(arguments.output)])


if __name__ == "__main__":
    main()
