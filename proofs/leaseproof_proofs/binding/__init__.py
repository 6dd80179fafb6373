"""Tests code against a model: yours against yours, and leaseproof's against its own."""

from leaseproof_proofs.binding.declaration import Binding, Input
from leaseproof_proofs.binding.run import Coverage
lazy from leaseproof_proofs.binding.machine import assert_conforms

__all__ = ["Binding", "Coverage", "Input", "assert_conforms"]
