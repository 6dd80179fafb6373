"""One model a protocol, each with the claims that are made of it."""
