"""What happens when a timing changes: limits, repairs, suggestions, diffs and rollouts."""
