"""A real `hypha up` in a temporary home, for tests and benchmarks."""
