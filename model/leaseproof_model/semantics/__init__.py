"""What a model means: traced to rules, or run as plain Python."""
