"""`stable-tools replay`."""
