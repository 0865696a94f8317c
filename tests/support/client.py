import json
import ssl

import httpx

KEY = "sk-test-0123456789abcdef"
_NO_TLS = ssl.SSLContext(
    ssl.PROTOCOL_TLS_CLIENT
)  # loading the system's CAs for each request is slow


def _arguments(server, body, path="/v1/chat/completions", key=KEY, headers=()):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {
        "content-type": "application/json",
        "authorization": f"Bearer {key}",
        **dict(headers),
    }
    return {
        "url": server.url + path,
        "content": content,
        "headers": headers,
        "timeout": 30,
        "trust_env": False,
        "verify": _NO_TLS,
    }


def post(*args, **kwargs):
    return httpx.post(**_arguments(*args, **kwargs))


def stream(*args, **kwargs):
    return httpx.stream("POST", **_arguments(*args, **kwargs))


def forwarded(server, provider, body, **kwargs):
    assert post(server, body, **kwargs).status_code == 200
    return json.loads(provider.last_body)
