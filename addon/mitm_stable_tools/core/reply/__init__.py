"""Unwrapping replies: bytes in, bytes out."""
