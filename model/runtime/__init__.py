"""Files, logging and the in-process runner."""
