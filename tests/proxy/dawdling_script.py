"""Puts off for an hour all work that can wait."""

from mitm_stable_tools.proxy import hooks, owner

hooks.LET_OUT_SECONDS = owner.LET_OUT_SECONDS = 3600
