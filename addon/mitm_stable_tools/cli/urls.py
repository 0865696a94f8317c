from urllib.parse import SplitResult, urlsplit

from .console import Refusal

_ENDPOINTS = ("/chat/completions", "/responses", "/v1/messages")


def base_url(text: str, source: str = "the URL") -> SplitResult:
    """A provider's base URL, whether or not the user pasted the endpoint's path too."""
    try:
        url = urlsplit(text.strip())
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        (url.hostname or "").encode("idna")
    except ValueError:
        is_valid = False
    if not is_valid or url.username or url.password or url.query or " " in url.netloc:
        # It is not quoted, since it may hold a key.
        raise Refusal(
            f"give {source} as http(s)://HOST[:PORT][/PATH], with no key or query in it"
        )
    path = url.path.rstrip("/")
    for endpoint in _ENDPOINTS:
        path = path.removesuffix(endpoint)
    return url._replace(path=path)


def origin(url: SplitResult) -> str:
    return f"{url.scheme}://{url.netloc}"
