"""The context that a command runs in."""
