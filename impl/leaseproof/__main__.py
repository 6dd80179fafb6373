import sys

from leaseproof.ops.cli.main import entry_point

sys.exit(entry_point())
