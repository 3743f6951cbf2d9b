"""The `linear` tagger."""
