"""Times the commands on the example files: python benchmarks/commands.py"""

import re
import sys
import tempfile
from pathlib import Path

import leaseproof
from measure import LEASEPROOF, ROOT, once, show, warm

# One that moves the heartbeat and its turn lock, and one that moves all three protocols.
_CHANGES = [('lease = "30s"', 'lease = "24s"'), ('pause = "1s"', 'pause = "1.5s"')]


def everyday() -> None:
    check = [*LEASEPROOF, "check", ROOT / "examples/slow-stop.toml"]
    with tempfile.TemporaryDirectory() as empty_cache:
        first = once(check, {"LEASEPROOF_CACHE": empty_cache}, exit_code=1)
    run = warm(check, exit_code=1)
    show("check slow-stop.toml, first use", first.seconds, 8, "s")
    show("check slow-stop.toml, warm", run.seconds, 2, "s")
    show("check slow-stop.toml, peak memory", run.peak_mb, 400, "MB")
    run = warm([*LEASEPROOF, "check", ROOT / "examples/safe.toml"])
    show("check safe.toml, warm", run.seconds, 3, "s")
    show("check safe.toml, peak memory", run.peak_mb, 500, "MB")
    safe = ROOT / "examples/safe.toml"
    for command in ("limits", "suggest"):
        show(f"{command} safe.toml, warm", warm([*LEASEPROOF, command, safe]).seconds, 5, "s")
    for old, new in _CHANGES:
        with tempfile.TemporaryDirectory() as folder:
            changed = Path(folder, "new.toml")
            changed.write_text(safe.read_text().replace(old, new))
            run = warm([*LEASEPROOF, "diff", safe, changed], exit_code=1)
        show(f"diff safe.toml, with {new}, warm", run.seconds, 5, "s")
    run = warm([*LEASEPROOF, "report", safe])
    show("report safe.toml, warm", run.seconds, 10, "s")
    show("report safe.toml, size", len(run.output.encode()) / 10**6, 1, "MB")


def start_up() -> None:
    show("leaseproof --help", warm([*LEASEPROOF, "--help"]).seconds, 0.2, "s")
    for code in ("import leaseproof", "from leaseproof import connect"):
        show(code, warm([sys.executable, "-c", code]).seconds, 0.2, "s")


def other_systems(folder: Path) -> None:
    for name in ("kube-scheduler.yaml", "patroni*.yml"):
        imported = warm([*LEASEPROOF, "import", *(ROOT / "examples").glob(name)])
        (folder / "imported.toml").write_text(imported.output)
        show(f"import {name}", imported.seconds, 3, "s")
        checked = warm([*LEASEPROOF, "check", folder / "imported.toml"], exit_code=1)
        show("check it", checked.seconds, 3, "s")


def more_owners(folder: Path) -> None:
    """Each section by itself, though the turn lock needs the heartbeat that guards it."""
    blocks = re.split(r"(?m)^(?=\[)", (ROOT / "examples/safe.toml").read_text())
    for owners, *sections in ((5, "heartbeat"), (4, "supervisor"), (4, "heartbeat", "turn_lock")):
        kept = tuple(f"[{name}]" for name in ("assume", *sections))
        (folder / "one.toml").write_text("".join(b for b in blocks if b.startswith(kept)))
        run = warm([*LEASEPROOF, "check", folder / "one.toml", "--owners", owners], runs=3)
        show(f"check {sections[-1]}, {owners} owners ({run.peak_mb:.0f} MB)", run.seconds, 10, "s")


def the_rest(folder: Path) -> None:
    """They have no target. Those that read many things get ten times the usual number too."""
    safe, store = ROOT / "examples/safe.toml", f"sqlite:///{folder}/leases.db"

    def time(what: str, *words: object, exit_code: int = 0) -> None:
        print(f"{what:<52}{warm([*LEASEPROOF, *words], exit_code, runs=3).seconds:>9.2f} s")

    time("prove safe.toml", "prove", safe)
    time("export safe.toml", "export", safe, "-o", folder / "export")
    time("flaws late-abort", "flaws", "late-abort")
    time("run -- true", "run", "--file", safe, "--store", store, "--lease", "job", "--", "true")
    manifest = (ROOT / "examples/operator.yaml").read_text()
    other = "---\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {key: value}\n"
    for count in (1000, 10_000):
        with leaseproof.connect(store) as leases:
            for number in range(count):
                leases.acquire(f"job {number}", "holder", 3_600_000)
                leaseproof.add_loop(folder / str(count), f"loop-{number}", auto_tick=False)
        time(f"status, {count:,} leases", "status", "--store", store)
        time(f"loops, {count:,} loops", "loops", "--root", folder / str(count))
        (folder / "all.yaml").write_text(manifest + other * count)
        time(f"import, {count:,} documents", "import", folder / "all.yaml")


if __name__ == "__main__":
    start_up()
    everyday()
    for part in (other_systems, more_owners, the_rest):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch))
