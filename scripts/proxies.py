"""What each part of the benchmark runs on: a provider, and two proxies in front."""

import contextlib
import http.client
import multiprocessing
import re
import tempfile
from pathlib import Path

from tests.support.processes import mitmdump


def connect(proxy):
    return http.client.HTTPConnection("127.0.0.1", proxy.port)


def send(connection, path, body, key):
    connection.request("POST", path, body, {"authorization": f"Bearer {key}"})
    return connection.getresponse()


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" + "|--:" * (len(cells) - 1) + "|")


@contextlib.contextmanager
def _provider(provide):
    """In a process of its own, so that the client does not wait for its turn."""
    pipe, child_pipe = multiprocessing.Pipe()
    process = multiprocessing.Process(target=provide, args=[child_pipe], daemon=True)
    process.start()
    try:
        yield pipe.recv()
    finally:
        process.kill()


@contextlib.contextmanager
def both_proxies(provide, script):
    """Bare mitmdump with streaming on, and mitmdump with the addon."""
    with _provider(provide) as url, tempfile.TemporaryDirectory() as folder:
        streaming = Path(folder, "bare.py")
        streaming.write_text(
            "def responseheaders(flow):\n    flow.response.stream = True\n"
        )
        common = (folder, url, "--set", "flow_detail=0")
        with (
            mitmdump(*common, script=streaming) as bare,
            mitmdump(*common, script=script) as addon,
        ):
            yield bare, addon
            _check_log(addon.log)


def _check_log(log):
    """A request that the addon gave up on would be fast, and prove nothing."""
    troubles = re.findall(r".*(?:untouched:|aborted:|Traceback).*", log)
    assert not troubles, troubles[:3]
    assert "first request rewritten" in log or "not selected" in log, log[-2000:]
