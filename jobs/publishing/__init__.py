"""Scores stale questions and exports the results."""
