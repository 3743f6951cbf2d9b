"""Builds a dataset from labelled questions."""
