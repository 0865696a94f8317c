"""`stable-tools audit`: what Claude Code's own transcripts say about its cache.

`transcripts` finds the files and reads their lines, and `copies` makes requests of
them. `misses` compares each request with the one before it, `prevention` decides which
misses we may claim, and `findings` adds it all up for `screen` to print. It needs no
proxy, so it imports only `core`, `explain` and the helpers that the commands share.
"""
