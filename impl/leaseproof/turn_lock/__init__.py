"""One turn at a time on a scope, and the way out when the turn that locked it has died."""
