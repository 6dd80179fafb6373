"""The search's inner loops, compiled once for all models. Only the compiler imports them."""
