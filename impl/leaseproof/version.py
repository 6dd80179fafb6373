"""The version of the runtime and of the checker. Both builds read it here."""

VERSION = "0.3.0"
