"""Times the commands on the example files: python benchmarks/commands.py"""

import tempfile
from pathlib import Path

from measure import LEASEPROOF, ROOT, once, show, warm

# One that moves the heartbeat and its turn lock, and one that moves all three protocols.
_CHANGES = [('lease = "30s"', 'lease = "24s"'), ('pause = "1s"', 'pause = "1.5s"')]


def main() -> None:
    check = [*LEASEPROOF, "check", ROOT / "examples/slow-stop.toml"]
    with tempfile.TemporaryDirectory() as empty_cache:
        first = once(check, {"LEASEPROOF_CACHE": empty_cache}, exit_code=1)
    run = warm(check, exit_code=1)
    show("check slow-stop.toml, first use", first.seconds, 10, "s")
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


if __name__ == "__main__":
    main()
