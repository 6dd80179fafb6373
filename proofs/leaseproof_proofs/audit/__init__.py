"""Checks event logs against the model and the assumed bounds. See docs/reference/event-log.md."""

import os
from collections.abc import Iterable

from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_proofs.audit.findings import Finding, Report
from leaseproof_proofs.audit.history import History
from leaseproof_proofs.audit.logs import BadLogError, read_logs
from leaseproof_proofs.audit.sources import Sources

__all__ = ["BadLogError", "Finding", "Report", "audit"]


def audit(logs: Iterable[str | os.PathLike[str]], assume: Assumptions) -> Report:
    """Raises `BadLogError` for what is not an event log. `"-"` is standard input."""
    report = Report()
    history = History(assume, report)
    sources = Sources(history, report)
    for event in read_logs([os.fspath(log) for log in logs], report):
        sources.add(event)
    sources.finish()
    history.finish()
    return report
