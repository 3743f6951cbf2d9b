"""Prepared datasets, and the features that taggers share."""
