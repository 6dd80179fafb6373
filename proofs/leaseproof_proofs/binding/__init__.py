"""Tests your own code against your own model. The tutorial has an example."""

from leaseproof_proofs.binding.declaration import Binding
from leaseproof_proofs.binding.machine import Coverage, assert_conforms

__all__ = ["Binding", "Coverage", "assert_conforms"]
