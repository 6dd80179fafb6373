"""The turn lock: its bindings to the models, and its contract."""
