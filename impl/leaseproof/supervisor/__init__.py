"""Ticks each opted-in loop under a lease, and shows which loops nobody attends."""
