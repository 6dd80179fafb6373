"""Models as TLA+ and proof obligations as SMT-LIB, so that other tools can judge them."""
