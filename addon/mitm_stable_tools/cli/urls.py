from urllib.parse import SplitResult, urlsplit

import click


def base_url(text: str) -> SplitResult:
    """A provider's base URL, whether or not the user pasted the endpoint's path too."""
    try:
        url = urlsplit(text.strip())
        if url.scheme not in ("http", "https") or not url.hostname or url.username or url.query or url.port == 0:
            raise ValueError
    except ValueError:
        raise click.UsageError("give the URL as http(s)://HOST[:PORT][/PATH], with no key or query in it") from None
    return url._replace(path=url.path.rstrip("/").removesuffix("/chat/completions"))
