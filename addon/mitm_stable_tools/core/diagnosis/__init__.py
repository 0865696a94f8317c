"""Why a cache missed, and what a prevented miss saved. Keeps hashes, not text."""
