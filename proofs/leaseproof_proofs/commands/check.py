"""`leaseproof check`: a verdict on each property at the file's timings."""

from argparse import Namespace
from collections import Counter
from functools import partial

from leaseproof.timing_file.reader import locate, read_timing_file
from leaseproof_model import Claim
from leaseproof_model.protocols.heartbeat_claims import HeartbeatDesign
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.commands.output import Output
from leaseproof_proofs.designs import heartbeat_design
from leaseproof_proofs.trace import Trace


def replay_on_runtime(design: HeartbeatDesign, claim: Claim, owners: int, trace: Trace) -> bool:
    from leaseproof_proofs.conformance.replay import replays

    return replays(design, claim, owners, trace)


def run(options: Namespace) -> Output:
    path = locate(options.file)
    file = read_timing_file(path)
    # Z3 and Numba load only once the input is known to be good.
    from leaseproof_proofs.reports.findings import finding_json, finding_text
    from leaseproof_proofs.verify import never_fired, overall, verify

    design = heartbeat_design(file)
    budget = Budget(options.timeout, options.max_memory)
    replay = partial(replay_on_runtime, design)
    findings = [verify(claim, options.owners, budget, replay) for claim in design.claims()]
    verdict, idle = overall(finding.verdict for finding in findings), never_fired(findings)
    text = [line for each in findings for line in [*finding_text(each, file.heartbeat.flaws), ""]]
    text += [f"actions that never fire at these timings: {', '.join(idle)}"] if idle else []
    counts = Counter(finding.verdict for finding in findings)
    text.append(f"{path}: {verdict} ({', '.join(f'{n} {each}' for each, n in counts.items())})")
    properties = [finding_json(finding) for finding in findings]
    return Output.of_verdict(verdict, text, file=str(path), properties=properties, never_fired=idle)
