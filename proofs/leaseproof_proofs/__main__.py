import sys

from leaseproof_proofs.cli import entry_point

sys.exit(entry_point())
