import contextlib
import io
import json
import math
import time
import tomllib
from pathlib import Path

import jsonschema

from leaseproof.ops.cli.main import main
from leaseproof.timing.file.validation import validated
from leaseproof_proofs.conformance import replayed
from leaseproof_proofs.sources.designs import designs
from leaseproof_proofs.sources.timing_file import TimingSubject
from leaseproof_proofs.verify.checker import Checker

ROOT = Path(__file__).parent.parent

SAFE = {
    "assume": {
        "pause": "1s",
        "stop": "2s",
        "clock_drift": "100ppm",
        "store_latency": "250ms",
        "store_outage": "5s",
    },
    "heartbeat": {"lease": "30s"},
}


SCHEMA = json.loads((ROOT / "docs/output.schema.json").read_text())
EVERYTHING = tomllib.loads((ROOT / "examples/safe.toml").read_text())


def file_of(**changes):
    """examples/safe.toml, with some keys changed."""
    names = EVERYTHING | changes
    return validated({n: EVERYTHING.get(n, {}) | changes.get(n, {}) for n in names})


def subject_of(**changes):
    return TimingSubject(file_of(**changes))


def verify(design, claim):
    [finding] = Checker(replays=replayed).judge([(design, claim)])
    return finding


def design_of(section, **changes):
    return designs(file_of(**changes))[section]


def timing_text(**changes):
    """Each argument is a section's changes, in which None removes a key."""
    lines = []
    for section in SAFE | changes:
        keys = SAFE.get(section, {}) | changes.get(section, {})
        lines.append(f"[{section}]")
        lines += [f"{k} = {json.dumps(v)}" for k, v in keys.items() if v is not None]
    return "\n".join(lines) + "\n"


def vectors(name):
    def special(table):
        return float(table["special"]) if table.keys() == {"special"} else table

    return json.loads((ROOT / f"tests/vectors/{name}.json").read_text(), object_hook=special)


def case_id(case):
    return case["id"]


def cli(*arguments):
    """The exit code, standard output and standard error of a command."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            code = main([str(each) for each in arguments])
        except SystemExit as exit:
            code = exit.code
    return code, out.getvalue(), err.getvalue()


def cli_json(*arguments):
    code, out, _ = cli(*arguments, "--format", "json")
    report = json.loads(out)
    kind = "bad_input" if code == 2 else "internal_error" if "error" in report else arguments[0]
    if kind in SCHEMA["$defs"]:
        jsonschema.validate(report, SCHEMA | {"anyOf": [{"$ref": f"#/$defs/{kind}"}]})
    return code, report, {each["id"]: each for each in report.get("properties", [])}


def eventually(condition, within_s=20):
    give_up = time.monotonic() + within_s
    while not condition():
        assert time.monotonic() < give_up, "it did not happen in time"
        time.sleep(0.005)


class FakeTime:
    """A clock and a scheduler. At one instant, a lower `rank` goes first."""

    def __init__(self, now=0, lag=0):
        self.now = now
        self.lag = lag
        self.pending = []

    def __call__(self):
        return self.now

    def schedule(self, callback, delay_ms):
        return self.at(self.now + delay_ms + self.lag, callback, rank=1)

    def at(self, when, callback, rank=0):
        entry = FakeTimer(when, rank, callback, self.pending)
        self.pending.append(entry)
        return entry

    def run_until(self, end):
        while self.pending:
            entry = min(self.pending, key=lambda each: (each.when, each.rank))
            if entry.when > end:
                break
            entry.clear()
            self.now = max(self.now, entry.when)
            entry.callback()
        self.now = self.now if end == math.inf else end


class FakeTimer:
    def __init__(self, when, rank, callback, pending):
        self.when, self.rank, self.callback, self.pending = when, rank, callback, pending

    def clear(self):
        if self in self.pending:
            self.pending.remove(self)
