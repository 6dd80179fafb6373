"""Every command, by job. Only the module of the one that is chosen is imported.

A command's module has `add_options(parser)` and `run(options) -> Output`.
"""

from typing import NamedTuple

RUNTIME, CHECKER = "leaseproof.ops", "leaseproof_proofs.cli"


class Command(NamedTuple):
    package: str
    module: str
    summary: str


GROUPS = {
    "Write a timing file": {
        "init": Command(RUNTIME, "init", "write a commented timing file"),
        "import": Command(CHECKER, "import_", "make one from Kubernetes or Patroni settings"),
    },
    "Check and tune timings": {
        "check": Command(CHECKER, "check", "give a verdict on each property"),
        "diff": Command(CHECKER, "diff", "show what a change does; exit 1 if it is a regression"),
        "limits": Command(CHECKER, "limits", "show how far each setting and assumption can move"),
        "suggest": Command(CHECKER, "suggest", "print safe timings with the least store traffic"),
    },
    "Review a design": {
        "report": Command(CHECKER, "report", "write a page for a review, or Markdown for a PR"),
        "prove": Command(CHECKER, "prove", "prove the theorems for all timings, with Z3"),
        "flaws": Command(CHECKER, "flaws", "list known design flaws, or show how one goes wrong"),
        "export": Command(CHECKER, "export", "write the models as TLA+ and the proofs as SMT-LIB"),
    },
    "Test running code": {
        "replay": Command(CHECKER, "replay", "run saved counterexamples on the real runtime"),
        "conform": Command(CHECKER, "conform", "test the runtime or a store against the model"),
        "torture": Command(CHECKER, "torture", "inject real faults into processes and a server"),
        "audit": Command(CHECKER, "audit", "check event logs against the model and assumptions"),
    },
    "Run work under a lease": {
        "run": Command(RUNTIME, "run", "run a command while holding a lease"),
        "loops": Command(RUNTIME, "loops", "add, list, pause and remove loops"),
        "supervise": Command(RUNTIME, "supervise", "tick the registered loops until stopped"),
    },
    "Look after a store": {
        "prepare": Command(RUNTIME, "prepare", "set up a store, and record its max_lease"),
        "doctor": Command(RUNTIME, "doctor", "compare a store and this host with [assume]"),
        "status": Command(RUNTIME, "status", "list the leases that are taken"),
        "break": Command(RUNTIME, "break_", "end one grant of a lease, letting no rival in early"),
    },
}
COMMANDS = {name: command for group in GROUPS.values() for name, command in group.items()}
