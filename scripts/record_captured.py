"""Makes a scrubbed recording from captured requests, by sending them through mitmdump with the addon.

A capture is xz-compressed JSON Lines of {path, request, response}, bodies as text, taken without the addon.
The provider is scripted: it makes the captured calls, and its counters come from a simulated cache.
"""

import argparse
import json
import lzma
import tempfile
from pathlib import Path

from mitm_stable_tools.cli.scrub.command import scrub
from tests.support.client import post
from tests.support.model import Model
from tests.support.processes import mitmdump
from tests.support.provider import Provider
from tests.support.wire import parsed_calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--first", type=int, help="keep only this many requests")
    arguments = parser.parse_args()
    with lzma.open(arguments.capture) as lines:
        exchanges = [json.loads(line) for line in lines][: arguments.first]
    model = Model(None)
    with tempfile.TemporaryDirectory() as folder, Provider(model) as provider:
        with mitmdump(folder, provider.url, "-w", Path(folder, "raw")) as proxy:
            for exchange in exchanges:
                calls = [(name, given, id_) for id_, name, given in parsed_calls(exchange["response"].encode())]
                model.decide = lambda request, calls=calls: calls
                post(proxy, exchange["request"].encode(), exchange["path"]).raise_for_status()
        scrub([str(Path(folder, "raw")), str(arguments.output)])


if __name__ == "__main__":
    main()
