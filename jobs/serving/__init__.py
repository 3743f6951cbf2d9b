"""The HTTP service: its app, scorer process and page."""
