"""The commands that hold leases, run loops and look after a store: a module for each."""
