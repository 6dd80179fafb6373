"""Times the commands on the example files: python benchmarks/commands.py"""

import tempfile

from measure import LEASEPROOF, ROOT, once, show, warm


def main() -> None:
    check = [*LEASEPROOF, "check", ROOT / "examples/slow-stop.toml"]
    with tempfile.TemporaryDirectory() as empty_cache:
        first = once(check, {"NUMBA_CACHE_DIR": empty_cache}, exit_code=1)
    run = warm(check, exit_code=1)
    show("check slow-stop.toml, first use", first.seconds, 10, "s")
    show("check slow-stop.toml, warm", run.seconds, 2, "s")
    show("check slow-stop.toml, peak memory", run.peak_mb, 400, "MB")
    run = warm([*LEASEPROOF, "check", ROOT / "examples/safe.toml"])
    show("check safe.toml, warm", run.seconds, 3, "s")
    show("check safe.toml, peak memory", run.peak_mb, 500, "MB")


if __name__ == "__main__":
    main()
