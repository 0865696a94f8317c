"""Keeps a provider's prompt cache alive under a coding agent. docs/options.md names the public surface."""
