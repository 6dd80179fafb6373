"""A heartbeat on a store that can lose its data."""
