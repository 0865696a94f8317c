"""Recordings: what we add to a flow, saving it without keys, and playing it back."""
