"""Rewriting and diagnosis. Nothing here imports mitmproxy."""
