"""Array types and compiled kernels, independent of text processing and the tag catalogue."""
