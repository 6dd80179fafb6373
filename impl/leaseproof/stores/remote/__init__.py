"""Leases among hosts. The rules run in the client, and the server only compares and swaps."""
