"""Loops that are ticked under a lease."""
