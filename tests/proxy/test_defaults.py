"""With no option set, no other machine is served, and no secret leaves or is stored."""

import base64
import gzip
import http.client
import json
import os
import stat

import httpx
import psutil
import pytest
from mitmproxy import io
from mitmproxy.proxy.mode_specs import ProxyMode
from mitmproxy.test import taddons, tflow

from mitm_stable_tools.core.settings import Settings
from mitm_stable_tools.proxy import internals
from mitm_stable_tools.proxy.listening import Listening
from mitm_stable_tools.proxy.recording.redaction import redacted
from tests.support.client import KEY, post
from tests.support.commands import flow_of
from tests.support.processes import BIN, SCRIPT, Server, free_port
from tests.support.provider import Answer, Provider
from tests.support.wire import FIRST, request, tool, user

PASSWORD = base64.b64encode(b"me:proxy-password").decode()


@pytest.mark.parametrize("program", ["mitmdump", "mitmweb"])
def test_plain_mitmproxy_moves_to_loopback(provider, tmp_path, program):
    port = free_port()
    command = [BIN / program, "-s", SCRIPT, "-p", port, f"--set=confdir={tmp_path}"]
    if program == "mitmweb":
        command += ["--no-web-open-browser", "--web-port", free_port()]
    with Server([*command, "--mode", f"reverse:{provider.url}"], port) as proxy:
        proxy.logged(f"listening at 127.0.0.1:{port}")
        assert post(proxy, FIRST).status_code == 200
        sockets = psutil.Process(proxy.process.pid).net_connections()
        hosts = {each.laddr.ip for each in sockets if each.status == "LISTEN"}
        assert hosts == {"127.0.0.1"}
        assert "other machines" not in proxy.log


@pytest.mark.parametrize(
    ("mode", "chosen", "peer", "served"),
    [
        ("regular", {}, "192.168.1.7", False),
        ("regular", {}, "127.0.0.1", True),
        ("regular", {}, "::ffff:127.0.0.1", True),
        ("regular", {"listen_host": "0.0.0.0"}, "192.168.1.7", True),
        ("regular", {"listen_host": ""}, "192.168.1.7", True),
        ("regular@0.0.0.0:8080", {}, "192.168.1.7", True),
    ],
)
def test_another_machine_is_served_only_by_choice(mode, chosen, peer, served):
    client = tflow.tclient_conn()
    client.peername, client.proxy_mode = (peer, 1), ProxyMode.parse(mode)
    with taddons.context() as context:
        context.options.update(**chosen)
        context.master.addons.add(listening := Listening())
        listening.client_connected(client)
    assert (client.error is None) == served


@pytest.mark.parametrize(
    ("hosts", "warnings"), [(["127.0.0.1", "::1"], 0), (["0.0.0.0", "::"], 1)]
)
def test_listening_beyond_loopback_is_warned_of(caplog, monkeypatch, hosts, warnings):
    monkeypatch.setattr(internals, "listen_addresses", lambda: [(h, 1) for h in hosts])
    Listening().running()
    assert caplog.text.count("other machines may use") == warnings


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("[::1]:1", 200),
        ("rebound.example:8080", 403),
        ("127.0.0.1.rebound.example", 403),
    ],
)
def test_a_foreign_host_is_refused_in_reverse_mode(proxy, provider, host, status):
    provider.last_body = None
    assert post(proxy, FIRST, headers={"host": host}).status_code == status
    assert (provider.last_body is not None) == (status == 200)


def test_a_foreign_host_is_the_servers_to_judge_if_it_is_kept(start, provider):
    post(start("--set=keep_host_header"), FIRST, headers={"host": "team.example"})
    assert provider.last_headers["host"] == "team.example"


@pytest.mark.parametrize("options", [[], ["--set=stream_large_bodies=1"]])
def test_a_reverse_target_gets_the_key_and_not_the_proxys_password(
    start, provider, options
):
    post(start("--set=upstream_auth=me:proxy-password", *options), FIRST)
    assert provider.last_headers["authorization"] == f"Bearer {KEY}"
    assert PASSWORD not in str(provider.last_headers)


def test_the_password_goes_to_the_users_proxy_and_not_through_it(start, provider):
    heads = []

    def users_proxy(connection, address, server):
        """Plays the destination too, after a CONNECT."""
        reader = connection.makefile("rb")
        while head := b"".join(iter(lambda: reader.readline().strip(), b"")):
            heads.append(head.decode())
            connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")

    with Provider(handler=users_proxy) as theirs:
        options = ["--mode", f"upstream:{theirs.url}"]
        proxy = start(*options, "--set=upstream_auth=me:proxy-password", upstream=None)
        httpx.get(provider.url, proxy=proxy.url, trust_env=False)
        tunnel = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=30)
        tunnel.set_tunnel("127.0.0.1", provider.server_port)
        tunnel.request("GET", "/inside")
        assert tunnel.getresponse().status == 200
        tunnel.close()
    assert [(head.split()[0], PASSWORD in head) for head in heads] == [
        ("GET", True),
        ("CONNECT", True),
        ("GET", False),
    ]


def test_our_own_password_travels_beside_the_key_and_no_further(
    start, provider, tmp_path
):
    proxy = start("--proxyauth", "team:pass-0123456789", "-w", tmp_path / "a.mitm")
    basic = base64.b64encode(b"team:pass-0123456789").decode()
    provider.last_headers = None
    for path in ("/v1/chat/completions", "/upload"):
        for headers in ({}, {"proxy-authorization": "Basic eDp5"}):
            assert post(proxy, FIRST, path, headers=headers).status_code == 407
    assert provider.last_headers is None
    assert post(proxy, FIRST, headers={"proxy-authorization": f"Basic {basic}"}).text
    assert provider.last_headers["authorization"] == f"Bearer {KEY}"
    assert "proxy-authorization" not in provider.last_headers
    proxy.stop()
    saved = (tmp_path / "a.mitm").read_text("latin-1")
    assert (basic in saved, "pass-0123456789" in saved) == (False, False)


def test_a_password_that_we_do_not_ask_for_stops_here_too(proxy, provider):
    post(proxy, FIRST, headers={"proxy-authorization": "Basic eDp5"})
    assert "proxy-authorization" not in provider.last_headers


@pytest.mark.parametrize("exists", [False, True])
def test_saved_files_are_private(start, tmp_path, exists):
    paths = [tmp_path / "a.mitm", tmp_path / "a.har"]
    for path in paths * exists:
        path.touch()
        path.chmod(0o644)
    proxy = start("-w", f"+{paths[0]}", f"--set=hardump={paths[1]}", umask=0o022)
    post(proxy, FIRST)
    proxy.stop()
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o600] * 2


def test_mitmweb_exports_no_key_and_saves_privately(start, provider, tmp_path):
    provider.answer = lambda _: Answer([f"Bad key {KEY}".encode()], 401, "text/plain")
    port = free_port()
    options = ["web_open_browser=false", f"web_port={port}", "web_password=test"]
    arguments = [f"--set={option}" for option in options]
    proxy = start(*arguments, program=BIN / "mitmweb", umask=0o022)
    proxy.logged("Web server listening")
    post(proxy, request([user(f"my code {KEY}")]), f"/chat/completions?key={KEY}")
    with httpx.Client(
        base_url=f"http://127.0.0.1:{port}",
        headers={"authorization": "Bearer test", "x-xsrftoken": "00ff"},
        cookies={"_mitmproxy_xsrf": "00ff"},
        trust_env=False,
    ) as web:

        def command(name, *arguments):
            return web.post(f"/commands/{name}", json={"arguments": arguments}).text

        for kind in ("curl", "httpie", "raw", "raw_request"):
            exported = command("export", kind, "@focus")
            assert "my code" in exported
            assert KEY not in exported
        [flow] = web.get("/flows").json()
        for side, text in [("request", "my code"), ("response", "Bad key")]:
            download = web.get(f"/flows/{flow['id']}/{side}/content.data").text
            assert f"{text} {'*' * len(KEY)}" in download
        command("save.file", "@all", f"{tmp_path}/file")
        command("save.har", "@all", f"{tmp_path}/har")
        command("export.file", "curl", "@focus", f"{tmp_path}/curl")
    for name in ("file", "har", "curl"):
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600


@pytest.mark.parametrize("detail", [1, 2, 4])
def test_mitmdump_prints_no_key(start, provider, detail):
    proxy = start(f"--set=flow_detail={detail}", env={**os.environ, "COLUMNS": "200"})
    post(proxy, request([user(f"env: {KEY}")]), f"/chat/completions?key={KEY}")
    proxy.logged("200 OK")
    assert provider.last_path.endswith(KEY)
    assert "?key=[redacted]" in proxy.log
    assert KEY not in proxy.log


@pytest.mark.parametrize("secret", ["SECRET", "SECRET/0123456789", 'SECRET"é'])
def test_no_secret_in_a_body_is_stored(start, tmp_path, secret):
    hosted = {"type": "mcp", "authorization": secret, "headers": {"x-team": secret}}
    bodies = [
        FIRST | {"api_key": secret},
        FIRST | {"extra_body": {"aws_secret_access_key": secret}},
        FIRST | {"mcp_servers": [{"authorization_token": secret}]},
        FIRST | {"api_base": "https://me:SECRET@gateway.invalid/?token=SECRET"},
        FIRST | {"tools": [*FIRST["tools"], hosted]},
        {"model": "other", "input": [{"type": "additional_tools", "tools": [hosted]}]},
    ]
    proxy = start("-w", tmp_path / "saved")
    for body in bodies:
        post(proxy, json.dumps(body).replace("/", "\\/").encode())
    headers = {"content-encoding": "gzip", "x-target": "https://me:p@SECRET@a.invalid"}
    post(proxy, gzip.compress(json.dumps(bodies[0]).encode()), headers=headers)
    proxy.stop()
    assert b"SECRET" not in (tmp_path / "saved").read_bytes()
    flows = io.read_flows_from_paths([tmp_path / "saved"])
    assert [flow.request.json()["model"] for flow in flows] == [
        body["model"] for body in [*bodies, FIRST]
    ]


def test_what_only_sounds_like_a_secret_is_kept():
    login = tool("Login", "See https://me:example@docs.invalid", ["api_key", "token"])
    body = request([user('{"api_key": "my-example-1"}')], [login])
    flow = flow_of(body | {"prompt_cache_key": "session-0123456789"})
    assert redacted(flow).request.content == flow.request.content


@pytest.mark.parametrize(
    "typed", ['["*glm*", "k*"]', "[*glm*,k*]", "['*glm*','k*',]", "“*glm*”, k*\r"]
)
def test_a_list_may_be_typed_as_in_json_or_yaml(typed):
    assert Settings(models=[typed]).models == ("*glm*", "k*")


def test_brackets_within_a_glob_stay():
    assert Settings(models=["[dg]*-v[45]"]).selects("deepseek-v4", "")


@pytest.mark.parametrize(
    "typed", [{"models": ["*glm*;k*"]}, {"models": ["[]"]}, {"search_tools": ["a b"]}]
)
def test_a_list_that_could_match_nothing_is_refused(typed):
    with pytest.raises(ValueError, match=r"several|at least one"):
        Settings(**typed)
