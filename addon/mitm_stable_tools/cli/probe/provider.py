"""A real provider's Chat endpoint."""

import http.client
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import SplitResult

from ...core.limits import EVENT_BYTES
from ..console import Refusal

_TIMEOUT_SECONDS = 300
_QUOTED_CHARACTERS = 300
_ADVICE = {
    401: "the provider did not accept the key. "
    "Check the variable, and that the key is for this endpoint",
    402: "the account has no credit left",
    403: "the key may not use this model or endpoint",
    404: "no such endpoint or model. Give the base URL, with its /v1 if it has one",
    429: "the provider is limiting the rate, or the quota is spent. "
    "Wait and try again, or raise --pause",
}


@dataclass
class Provider:
    url: SplitResult
    key: str

    @property
    def path(self) -> str:
        return f"{self.url.path}/chat/completions"

    def post(self, body: bytes) -> bytes:
        """Follows no redirect: it would carry the key elsewhere."""
        kind: type[http.client.HTTPConnection] = http.client.HTTPConnection
        if self.url.scheme == "https":
            kind = http.client.HTTPSConnection
        headers = {
            "content-type": "application/json",
            "authorization": f"Bearer {self.key}",
        }
        try:
            with closing(kind(self.url.netloc, timeout=_TIMEOUT_SECONDS)) as connection:
                connection.request("POST", self.path, body, headers)
                response = connection.getresponse()
                answer = response.read(EVENT_BYTES)
        except (OSError, http.client.HTTPException) as error:
            message = f"no complete reply from {self.url.hostname}: {error}"
            raise Refusal(self.without_key(message)) from None
        if response.status != 200:
            advice = _ADVICE.get(response.status, "the provider refused the request")
            said = self.without_key(answer.decode(errors="replace"))
            quoted = said[:_QUOTED_CHARACTERS]
            raise Refusal(f"HTTP {response.status}: {advice}. It said: {quoted}")
        return answer

    def without_key(self, text: str) -> str:
        return text.replace(self.key, "[key]") if len(self.key) > 4 else text
