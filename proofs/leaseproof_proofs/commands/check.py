"""`leaseproof check`: a verdict on each property at the file's timings."""

from argparse import Namespace
from collections import Counter

from leaseproof.timing_file.reader import locate, read_timing_file
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.commands.output import Output
from leaseproof_proofs.designs import designs
from leaseproof_proofs.reports.findings import finding_json, finding_text
from leaseproof_proofs.verify import never_fired, overall, verify_all


def run(options: Namespace) -> Output:
    path = locate(options.file)
    budget = Budget(options.timeout, options.max_memory)
    findings = verify_all(designs(read_timing_file(path)).values(), options.owners, budget)
    verdict, idle = overall(finding.verdict for finding in findings), never_fired(findings)
    text = [line for each in findings for line in [*finding_text(each), ""]]
    text += [f"actions that never fire at these timings: {', '.join(idle)}"] if idle else []
    counts = Counter(finding.verdict for finding in findings)
    text.append(f"{path}: {verdict} ({', '.join(f'{n} {each}' for each, n in counts.items())})")
    properties = [finding_json(finding) for finding in findings]
    return Output.of_verdict(verdict, text, file=str(path), properties=properties, never_fired=idle)
