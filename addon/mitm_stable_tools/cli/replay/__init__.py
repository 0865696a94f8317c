"""`stable-tools replay`: runs recordings through today's code.

`reporting` makes the report of costs and breaks, `fixtures` does `--check` and
`--update`, and `live` does `--to`, with `translator` and `stand_in` for
`--provider-port`. All get their exchanges from `cli/rerun.py`,
which drives a session. It may import `core`, `proxy` and the rest of `cli`.
"""
