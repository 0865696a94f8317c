"""The `stable-tools` command."""
