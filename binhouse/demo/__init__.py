"""`binhouse demo`, and the throwaway servers that the tests and benchmarks share with it."""
