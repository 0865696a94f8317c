"""`stable-tools run`."""
