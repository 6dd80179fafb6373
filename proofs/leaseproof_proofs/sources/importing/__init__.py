"""Turns other systems' own configuration files into a timing file."""
