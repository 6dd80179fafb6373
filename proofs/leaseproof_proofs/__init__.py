"""Search, proofs, conformance and the command line."""
