"""The tag catalogue and its graph."""
