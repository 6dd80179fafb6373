"""Whether a store and this host bear out a timing file's assumptions."""
