"""Removes old data and deleted text from a store."""
