"""Theorems for all timings, run lengths and numbers of owners, by induction with Z3."""
