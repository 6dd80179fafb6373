"""The modelling language. The models of leaseproof's own protocols are in `protocols`."""

from leaseproof_model.claims import Claim, Inequality, Premises, Term, Theorem
from leaseproof_model.language import (
    Clock,
    Due,
    Model,
    ModelError,
    Record,
    Token,
    action,
    close_call,
    deadline,
    invariant,
    lemma,
    require,
    witness,
)
from leaseproof_model.spans import ANY_TIME, Span, drifting, has_passed

__all__ = [
    "ANY_TIME",
    "Claim",
    "Clock",
    "Due",
    "Inequality",
    "Model",
    "ModelError",
    "Premises",
    "Record",
    "Span",
    "Term",
    "Theorem",
    "Token",
    "action",
    "close_call",
    "deadline",
    "drifting",
    "has_passed",
    "invariant",
    "lemma",
    "require",
    "witness",
]
