import sys

from leaseproof_proofs.cli.main import entry_point

sys.exit(entry_point())
