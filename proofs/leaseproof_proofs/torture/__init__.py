"""Real faults, injected into real processes that contend for leases."""
