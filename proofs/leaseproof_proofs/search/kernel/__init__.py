"""The search's inner loops, compiled once for all models. Only `native` imports them."""
