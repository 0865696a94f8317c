"""Keeps a provider's prompt cache alive. docs/options.md names the public surface."""
