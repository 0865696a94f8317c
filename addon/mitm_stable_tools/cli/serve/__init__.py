"""`stable-tools serve`: mitmdump or mitmweb with the addon, until it is stopped.

`command` starts it, with three more addons: `printed` tells clients how to come,
`draining` lets replies finish at SIGTERM, and `metrics` serves a team's monitoring.
"""
