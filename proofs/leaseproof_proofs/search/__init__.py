"""Exhaustive search over clock zones."""
