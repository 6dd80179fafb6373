"""The checker's commands: a module for each, listed in `leaseproof.ops.cli.commands`."""
