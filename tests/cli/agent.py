"""A stand-in for an agent. It posts a load to each URL, with $NAME expanded.

It prints the name of the call that it got back, which is the wrapper's unless the
traffic went through the addon. With no argument, it takes its URLs from stdin.
"""

import json
import os
import sys
import urllib.request

from tests.support.wire import LONG_FIRST, LONG_LOADED, parsed_calls

DEAF = "--ignore-proxy"


def converse(url):
    for body in (LONG_FIRST, LONG_LOADED):
        data = json.dumps(body).encode()
        request = urllib.request.Request(
            os.path.expandvars(url), data, {"authorization": "Bearer k"}
        )
        reply = urllib.request.urlopen(request, timeout=30).read()
    print(parsed_calls(reply)[0][1], flush=True)


if __name__ == "__main__":
    urls = sys.argv[1:]
    if DEAF in urls:
        urls.remove(DEAF)
        direct = urllib.request.ProxyHandler({})
        urllib.request.install_opener(urllib.request.build_opener(direct))
    for url in urls or sys.stdin:
        try:
            converse(url.strip())
        except OSError as error:
            print(f"failed: {error}", flush=True)
