"""Timings, the rules that make them valid, and the file that states them."""
