"""A lease that its owner renews."""
