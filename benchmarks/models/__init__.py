"""Timed protocols that only the benchmarks use."""
