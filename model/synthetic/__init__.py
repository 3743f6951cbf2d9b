"""Generated questions and tags, for the demo, the tests and the benchmarks."""
