"""Says why a request missed the provider's cache, and what our changes to it saved.

It only watches: it is told of an exchange once that has ended, and the core never asks
it anything. Start at `observer`. That reduces each request to a `fingerprint`, and
among the `recent` ones `lineage` finds the one that it continues. The `counters` say
how much was read again. Then `diagnosis` looks among the `changes` for the cause, and
gives a `verdict`, which `words` says. Nothing that is kept holds conversation text.
For mitmweb and `replay`, `difference` shows the lines that changed between requests.
"""
