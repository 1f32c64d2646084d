"""Real Fabric and Kubo processes on loopback, for the tests and the benchmarks."""
