"""`stable-tools status` and `stable-tools why`."""
