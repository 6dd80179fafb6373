"""Runs the real runtime on virtual time, beside the model."""
