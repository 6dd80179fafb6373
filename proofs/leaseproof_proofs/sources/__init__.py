"""From a timing file, a Python model or a manifest to what is judged."""
