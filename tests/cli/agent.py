"""A stand-in for an agent. It posts a load to each URL, with $NAME expanded."""

import json
import os
import sys
import urllib.request

from tests.support.wire import FIRST, LOADED, parsed_calls


def converse(url):
    for body in (FIRST, LOADED):
        data = json.dumps(body).encode()
        request = urllib.request.Request(
            os.path.expandvars(url), data, {"authorization": "Bearer k"}
        )
        reply = urllib.request.urlopen(request, timeout=30).read()
    print(parsed_calls(reply)[0][1], flush=True)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        converse(argument)
