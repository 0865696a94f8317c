"""Answers each request with what our uses of mitmproxy's internals give."""

import json

from mitmproxy import ctx, http

from mitm_stable_tools.proxy import internals

found = {}


def load(loader):
    loader.add_option("early", str, "", "Given before this script was loaded.")
    found["unknown"] = internals.apply_early_options()
    found["early"] = ctx.options.early
    internals.forget_early_options()
    found["forgotten"] = internals.apply_early_options()


def request(flow):
    found["was_set"] = [
        internals.was_set(o) for o in ("tcp_timeout", "connection_strategy")
    ]
    found["addresses"] = internals.listen_addresses()
    found["has_flow_list"] = internals.flow_list() is not None
    found["is_stopping"] = internals.is_stopping()
    flow.response = http.Response.make(200, json.dumps(found))


def done():
    print("stopping:", internals.is_stopping(), flush=True)
