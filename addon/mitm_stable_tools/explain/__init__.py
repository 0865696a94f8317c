"""Says why a request missed the provider's cache, and what our changes to it saved.

Start at `diagnostician`. It reduces each request to a `fingerprint`. Among the `recent`
ones, `lineage` finds the one that it continues, and `changes` lists what differs. A
`diagnosis` weighs that against the provider's counters and gives a `verdict`, which
`words` says. Nothing that is kept holds conversation text. For mitmweb and `replay`,
`difference` shows the lines that changed between two requests.

It may import `plan`, and what that imports.
"""
