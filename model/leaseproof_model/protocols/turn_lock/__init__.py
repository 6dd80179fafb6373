"""A lock for one turn, and the policy that frees a stale one."""
