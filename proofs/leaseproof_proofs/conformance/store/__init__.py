"""Any store against the model, on real time and through several clients."""
