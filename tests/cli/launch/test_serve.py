"""`stable-tools serve` with the user's own network, config.yaml and provider."""

import json
import subprocess
from contextlib import closing, suppress
from http.client import HTTPConnection

from mitm_stable_tools.cli.flow_files import write_flows
from tests.support.client import post
from tests.support.commands import flow_of
from tests.support.processes import free_port, wait_for
from tests.support.user import AGENT, DEEPSEEK, GATEWAY, UNWRAPPED, printed_block
from tests.support.wire import FIRST, WRAPPER, names

MADE_UP = """
from mitm_stable_tools.core import providers
row = providers.Provider(
    "acme", ("api.acme.invalid",), "https://api.acme.invalid/for-claude", ("a.c.m.e",)
)
providers.PROVIDERS.append(row)
"""


def agent_with(variables, *urls):
    """Python reads its CAs from another variable than Claude Code does."""
    if ca := variables.get("NODE_EXTRA_CA_CERTS"):
        variables = {**variables, "SSL_CERT_FILE": ca}
    return subprocess.check_output([*AGENT, *urls], env=variables, text=True)


def test_the_printed_block_leads_through_us_and_the_users_proxy(user, company):
    user.env["NODE_EXTRA_CA_CERTS"] = user.env.pop("SSL_CERT_FILE")
    with user.serve() as proxy:
        answers = agent_with(printed_block(proxy), DEEPSEEK, GATEWAY)
    assert answers == f"{UNWRAPPED}{WRAPPER}\n"
    assert company.targets == {"api.deepseek.com:443", "gateway.invalid:443"}
    assert 'To take it out, set each value to ""' in proxy.log


def test_a_reverse_proxy_goes_through_the_users_proxy(user, company):
    with user.serve("https://gateway.invalid") as proxy:
        url = "$ANTHROPIC_BASE_URL/chat/completions"
        assert agent_with(printed_block(proxy), url) == UNWRAPPED
    assert company.secure.last_headers["authorization"] == "Bearer k"
    assert "To take it out, set the value to https://gateway.invalid." in proxy.log


def test_a_password_of_ours_and_a_dumped_config_yaml_keep_that_way(user, company):
    """`mitmdump --options` writes the first two of these."""
    config = (
        "connection_strategy: eager\nssl_verify_upstream_trusted_ca:\nproxyauth: a:b"
    )
    user.write(".mitmproxy/config.yaml", config)
    user.env["HTTP_PROXY"] = company.url
    plain = "http://gateway.invalid/chat/completions"
    with user.serve() as proxy:
        url = printed_block(proxy)["https_proxy"].replace("NAME:PASSWORD", "a:b")
        variables = printed_block(proxy) | {"https_proxy": url, "http_proxy": url}
        assert agent_with(variables, DEEPSEEK, plain) == UNWRAPPED * 2
    assert company.targets == {"api.deepseek.com:443", plain}


def test_a_shell_that_already_names_us_makes_no_loop(user, company):
    port = free_port()
    user.env["ALL_PROXY"] = company.url
    user.env["HTTPS_PROXY"] = f"http://localhost:{port}"
    with user.serve("--host", "gateway.invalid", port=port) as proxy:
        assert agent_with(printed_block(proxy), GATEWAY) == UNWRAPPED


def test_set_outranks_config_yaml(user, provider):
    config = """
stable_tools: false
flow_detail: 2
listen_host: "::1"
modify_headers: ["/~q/x-from/config"]
"""
    user.write(".mitmproxy/config.yaml", config)
    with user.serve(provider.url, "--set", "stable_tools=true") as proxy:
        assert agent_with({}, f"{proxy.url}/chat/completions") == UNWRAPPED
    assert provider.last_headers["x-from"] == "config"  # The rest of it counts.
    assert "authorization" not in proxy.log.lower()


def test_a_compressed_recording_is_read_and_played_back(user, tmp_path):
    path = tmp_path / "a.mitm.xz"
    write_flows(path, [flow_of(FIRST)])
    arguments = ["-S", path, "-r", path, "--set", "flow_detail=1"]
    with user.serve("http://127.0.0.1:1", *arguments) as proxy:
        proxy.logged("POST")
        assert post(proxy, FIRST).content == flow_of(FIRST).response.content


def test_openrouters_regional_hosts_are_open(user, company):
    urls = [
        f"https://{at}.openrouter.ai/api/v1/chat/completions" for at in ("eu", "us")
    ]
    with user.serve("openrouter") as proxy:
        assert agent_with(printed_block(proxy), *urls) == UNWRAPPED * 2
    assert user.run(*AGENT, *urls).stdout == UNWRAPPED * 2


def test_no_settings_are_printed_after_a_mistake(user):
    serve = user.serve("--mode", "bad")
    assert serve.process.wait(60) == 1
    [line] = serve.log.splitlines()
    assert "Invalid proxy mode" in line


def test_a_made_up_provider_drives_serve_and_run(user, company):
    user.env["PYTHONPATH"] = str(user.write("site/sitecustomize.py", MADE_UP).parent)
    url = "https://api.acme.invalid/chat/completions"
    with user.serve("A.C.M.E") as proxy:
        assert agent_with(printed_block(proxy), url) == UNWRAPPED
    assert "reading only api.acme.invalid." in proxy.log
    assert "such as https://api.acme.invalid/for-claude " in proxy.log
    with user.serve("https://api.acme.invalid") as proxy:
        assert printed_block(proxy) == {"ANTHROPIC_BASE_URL": f"{proxy.url}/for-claude"}
    assert user.run(*AGENT, url).stdout == UNWRAPPED


def test_a_client_that_is_already_retrying_at_the_start_is_served(user, company):
    """As at a redeploy. For HTTPS, mitmproxy listens on TCP while it sets up UDP."""
    proxy = user.serve("https://gateway.invalid")

    def status():
        client = HTTPConnection("127.0.0.1", proxy.port, timeout=60)
        with closing(client), suppress(ConnectionRefusedError):
            client.request("POST", "/chat/completions", json.dumps(FIRST))
            return client.getresponse().status

    try:
        assert wait_for(status, 120) == 200
    finally:
        proxy.stop()
    assert WRAPPER in names(json.loads(company.secure.last_body))
    assert "Traceback" not in proxy.log
