"""Supervisors: their binding to the model, and their contracts."""
