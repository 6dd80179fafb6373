"""Adds what `leaseproof audit` finds in the runtime's own log to what the judge found."""

from pathlib import Path

from leaseproof.timing.file.reader import read_timing_file
from leaseproof_proofs.audit import BadLogError, audit
from leaseproof_proofs.sources.designs import heartbeat_design
from leaseproof_proofs.torture.judge import Findings


def add_audit(found: Findings, folder: Path) -> None:
    """The faults exceed the assumptions on purpose, so that alone is no violation here."""
    assume = heartbeat_design(read_timing_file(folder / "leaseproof.toml")).assume
    try:
        report = audit(sorted((folder / "events").iterdir()), assume)
    except BadLogError as error:
        found.doubts.append(f"the audit cannot read the logs: {error}")
        return
    found.events_audited = report.events
    for each in report.findings:
        within = each.within_assumptions if each.check == "overlap" else True
        # Kills and outages leave holes in the logs, and the judge has the journal to fill them.
        if each.kind == "assumption" or within is False or each.check == "missing":
            continue
        place = f" at events/{Path(each.file).name}:{each.line}" if each.line else ""
        message = f"the audit finds {each.check}{place}: {each.message}"
        if each.kind == "doubt" or within is None:
            found.doubts.append(message)
        else:
            found.audit_violations += 1
            found.violations.append(message)
