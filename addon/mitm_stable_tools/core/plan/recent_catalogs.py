"""The catalogs that a provider has lately accepted, for new conversations to reuse."""

from hashlib import sha256

from ..jsontext import digest, utf8
from ..ledger.ledger import Ledger
from ..ledger.plan import Plan
from ..ledger.store import Place
from .rewrite import ClientRequest

_COMPARED = 16


def find(ledger: Ledger, request: ClientRequest) -> list[Plan]:
    """The latest first. One with more tools than the request declares cannot serve."""
    place = Place(_prefix(request), "")
    found = ledger.find(place, _COMPARED, len(request.tools.functions))
    return [each.plan for each in found]


def add(ledger: Ledger, request: ClientRequest, plan: Plan) -> None:
    catalog = plan.catalog
    if request.wire.tools_in(catalog.text).has_repeats:  # the next may name each once
        return
    place = Place(_prefix(request), request.tools.set_digest + digest(catalog.text))
    ledger.replace(place, Plan(catalog=catalog, loaded=plan.loaded))


def _prefix(request: ClientRequest) -> bytes:
    """Each key and each model has a cache of its own."""
    owner = f"{request.wire.name} {request.route.account} {request.model.name}"
    return sha256(utf8(f"catalogs {owner}")).digest()
