import pytest
from mitmproxy import http

from mitm_stable_tools.proxy.credentials import route_of

KEY = "sk-0123456789abcWXYZ"


@pytest.mark.parametrize(
    ("headers", "end"),
    [
        ({"Authorization": f"Bearer {KEY}"}, "WXYZ"),
        ({"Authorization": "Bearer none", "X-Api-Key": KEY}, "WXYZ"),
        ({"Authorization": f"Bearer {KEY[1:]}"}, ""),
        ({"Authorization": f"Basic {KEY}"}, ""),
        ({"Proxy-Authorization": f"Bearer {KEY}"}, ""),
    ],
)
def test_only_a_long_key_is_known_by_its_end(headers, end):
    request = http.Request.make("POST", "http://localhost/", b"", headers)
    assert route_of(request).key_end == end
