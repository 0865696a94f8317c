"""`replay --provider-port`: sees both sides of a translator, and judges it.

    replay  ->  the translator  ->  the stand-in provider

`bench` has the stand-in answer each request. Then `request` asks whether all that was
sent arrived, `prefix` whether the cache survived, and `reply` whether the client got
what the provider said. Each compares today's two sides, and never a recording's own
forwarded request, so no verdict depends on our wording.
"""
