"""The event log and its observers."""
