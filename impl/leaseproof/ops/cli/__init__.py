"""The command line that every command runs in, the checker's too."""
