"""`stable-tools probe`."""
