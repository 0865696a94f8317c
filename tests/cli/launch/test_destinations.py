"""Under `run`, each request goes where it would have, by the user's own network."""

import json
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mitm_stable_tools.cli.network.user_proxy import network_of
from mitm_stable_tools.cli.urls import Host, named_host
from tests.support.processes import free_port
from tests.support.provider import Answer, Provider
from tests.support.user import AGENT, CHAT, DEEPSEEK, GATEWAY, UNWRAPPED, python
from tests.support.wire import WRAPPED_REPLY, WRAPPER

UNREAD = f"{WRAPPER}\n"
ENVIRONMENT = python("import json, os; print(json.dumps(dict(os.environ)))")


def test_two_base_urls_each_keep_their_own_destination(user, provider):
    with Provider(lambda _: Answer(WRAPPED_REPLY)) as other:
        user.env["ANTHROPIC_BASE_URL"] = f"{other.url}/a"
        user.env["OPENAI_BASE_URL"] = f"{provider.url}/o"
        done = user.run(*AGENT, CHAT, "$ANTHROPIC_BASE_URL/chat/completions")
    assert done.stdout == UNWRAPPED * 2
    assert other.last_path == "/a/chat/completions"
    assert provider.last_path == "/o/chat/completions"


def test_an_agent_that_ignores_an_exported_base_url_is_still_served(user, company):
    user.env["ANTHROPIC_BASE_URL"] = "https://gateway.invalid/anthropic"
    user.env["OPENAI_BASE_URL"] = "not a URL"
    assert user.run(*AGENT, DEEPSEEK, GATEWAY).stdout == UNWRAPPED * 2


def test_an_anthropic_upstream_gets_no_openai_traffic(user, provider):
    done = user.run("--upstream", f"{provider.url}/api/anthropic", *ENVIRONMENT)
    variables = json.loads(done.stdout)
    assert variables["ANTHROPIC_BASE_URL"].endswith("/api/anthropic")
    assert "OPENAI_BASE_URL" not in variables


def test_first_runs_at_once_go_through_the_users_proxy(user, company):
    shutil.rmtree(user.home / ".mitmproxy")
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: user.run(*AGENT, DEEPSEEK, GATEWAY), range(3)))
    assert [done.stdout for done in runs] == [UNWRAPPED + UNREAD] * 3
    assert company.targets == {"api.deepseek.com:443", "gateway.invalid:443"}
    assert company.secure.last_headers["authorization"] == "Bearer k"


def test_http_proxy_alone_takes_all_but_loopback(user, company, provider):
    user.env["HTTP_PROXY"] = user.env.pop("HTTPS_PROXY")
    user.env["OPENAI_BASE_URL"] = provider.url
    plain = "http://packages.invalid/chat/completions"
    done = user.run("--record", "flows", *AGENT, DEEPSEEK, plain, CHAT)
    assert done.stdout == UNWRAPPED + UNREAD + UNWRAPPED
    assert company.targets == {"api.deepseek.com:443", plain}
    assert "proxy-authorization" not in provider.last_headers
    assert b"packages.invalid" not in (user.project / "flows").read_bytes()


def test_an_exported_base_url_goes_through_the_users_proxy(user, company):
    user.env["OPENAI_BASE_URL"] = "https://gateway.invalid"
    assert user.run(*AGENT, CHAT).stdout == UNWRAPPED
    assert company.targets == {"gateway.invalid:443"}
    assert "proxy-authorization" not in company.secure.last_headers


def test_a_client_may_tunnel_to_the_base_url_that_we_export(user, provider):
    code = """
import http.client, os, base64, urllib.parse as u
proxy, url = (u.urlsplit(os.environ[n]) for n in ("HTTPS_PROXY", "OPENAI_BASE_URL"))
account = base64.b64encode(f"run:{proxy.password}".encode()).decode()
client = http.client.HTTPConnection(proxy.hostname, proxy.port)
client.set_tunnel(url.hostname, url.port, {"Proxy-Authorization": "Basic " + account})
for _ in range(2):
    client.request("POST", url.path + "/other?a=b", "{}")
    reply = client.getresponse()
    print(reply.status, bool(reply.read()))
"""
    done = user.run("--upstream", provider.url, *python(code))
    assert (done.stdout, provider.last_path) == ("200 True\n" * 2, "/other?a=b")


def test_an_open_host_in_no_proxy_still_comes_to_us(user):
    user.env["no_proxy"] = "intranet, .deepseek.com  10.0.0.0/8"
    variables = json.loads(user.run(*ENVIRONMENT).stdout)
    assert variables["NO_PROXY"] == "intranet,10.0.0.0/8,127.0.0.1,localhost"
    assert "HTTP_PROXY" not in variables


def test_unread_plain_http_streams_and_fails_as_it_would_without_us(user, provider):
    """The reply's second half waits until the client has had the first."""
    has_first_half = threading.Event()

    def halves():
        yield b"first\n"
        yield b"second\n" if has_first_half.wait(30) else b"held back\n"

    provider.answer = lambda _: Answer(halves(), content_type="text/plain")
    code = f"""
import urllib.request
for line in urllib.request.urlopen("{provider.url}", b"body"):
    print(line.decode(), end="", flush=True)
try:
    urllib.request.urlopen("http://127.0.0.1:{free_port()}")
except ConnectionError:
    print("no answer")
"""
    with user.launch("--host", "localhost:1", *python(code)) as process:
        assert process.stdout.readline() == "first\n"
        has_first_half.set()
        assert process.stdout.read() == "second\nno answer\n"
    assert provider.last_body == b"body"


def test_an_unread_websocket_passes_and_is_not_recorded(user):
    upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\n"
    code = f"""
import base64, os, socket, sys, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["HTTP_PROXY"])
account = base64.b64encode(f"run:{{proxy.password}}".encode()).decode()
client = socket.create_connection((proxy.hostname, proxy.port))
client.sendall((
    f"GET http://{{sys.argv[1]}}/ HTTP/1.1\\r\\nHost: {{sys.argv[1]}}\\r\\n" + {upgrade!r}
    + f"Sec-WebSocket-Version: 13\\r\\nProxy-Authorization: Basic {{account}}\\r\\n\\r\\n"
).encode())
seen = b""
while b"hello" not in seen:
    seen += client.recv(1000) or sys.exit("closed")
"""  # noqa: E501
    with socket.create_server(("127.0.0.1", 0)) as editor:
        editor.settimeout(60)
        address = f"127.0.0.1:{editor.getsockname()[1]}"
        options = ["--host", "localhost:1", "--record", "flows"]
        process = user.launch(*options, *python(code), address)
        with process, editor.accept()[0] as peer:
            peer.recv(1000)
            peer.sendall(f"HTTP/1.1 101 OK\r\n{upgrade}\r\n".encode())
            peer.sendall(b"\x81\x05hello")
            assert process.wait(60) == 0
    assert (user.project / "flows").read_bytes() == b""


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("", "127.0.0.1", True),
        ("", "localhost", True),
        ("", "llm.corp.invalid", False),
        ("a.invalid, corp.invalid", "llm.corp.invalid", True),
        ("a.invalid .corp.invalid", "llm.corp.invalid", True),
        ("*.CORP.invalid", "llm.corp.invalid", True),
        ("corp.invalid", "othercorp.invalid", False),
        ("corp.invalid:4000", "corp.invalid", True),
        ("corp.invalid:4001", "corp.invalid", False),
        ("192.0.2.0/24", "192.0.2.7", True),
        ("192.0.2.0/30", "192.0.2.7", False),
        ("*", "corp.invalid", True),
    ],
)
def test_which_hosts_are_reached_directly(no_proxy, host, is_direct):
    network = network_of({"ALL_PROXY": "proxy.invalid:3128", "NO_PROXY": no_proxy})
    for scheme in ("http", "https"):
        assert (network.proxy_for(scheme, Host(host, 4000)) is None) == is_direct


def test_a_socks_proxy_beside_an_http_one_is_passed_over():
    network = network_of({"https_proxy": "http://a:1", "ALL_PROXY": "socks5://a:2"})
    assert (network.http, network.https.host) == (None, ("a", 1))


@pytest.mark.parametrize(
    ("text", "host"),
    [
        (" Gateway.invalid ", ("gateway.invalid", None)),
        ("localhost:11434", ("localhost", 11434)),
        ("[::1]:8000", ("::1", 8000)),
        ("gateway.invalid/v1", ("gateway.invalid", None)),
        ("https://gateway.invalid/v1", ("gateway.invalid", 443)),
    ],
)
def test_a_host_as_users_type_it(text, host):
    assert named_host(text) == host
