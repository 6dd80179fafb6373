"""Holds: their bindings to the heartbeat model, and their contracts."""
