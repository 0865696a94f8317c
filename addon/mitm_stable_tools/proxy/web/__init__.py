"""mitmweb: our view of a flow, and its labels in the list."""
