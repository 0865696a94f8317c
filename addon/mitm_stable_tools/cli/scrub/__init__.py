"""`stable-tools scrub`."""
