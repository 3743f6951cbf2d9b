"""The `blend` tagger."""
