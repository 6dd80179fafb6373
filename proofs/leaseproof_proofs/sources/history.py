"""Files as they were at a git revision."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

from leaseproof.timing.file.problems import Problem, TimingFileError


def committed(path: Path, ref: str) -> bytes | None:
    """None if the file was not there."""
    revision, own = _revision(path, ref), _real(path).name
    name = f"./{own}"
    listed = _git(path, "--literal-pathspecs", "ls-tree", revision, "--", own)
    if not listed.returncode and not listed.stdout:
        folder = _git(path, "rev-parse", "--show-prefix").stdout.removesuffix(b"\n")
        options = ("--no-relative", "-M", "--diff-filter=R", "--name-status", "-z")
        renames = _git(path, "diff", *options, revision, "--").stdout.split(b"\0")
        earlier_names = dict(zip(renames[2::3], renames[1::3], strict=False))
        if not (earlier := earlier_names.get(folder + os.fsencode(own))):
            return None
        name = os.fsdecode(earlier)
    shown = _git(path, "cat-file", "blob", f"{revision}:{name}")
    if shown.returncode:
        raise _no_base(path, shown.stderr.decode(errors="replace").strip(), "compare two files")
    return shown.stdout


def check_out_folder(path: Path, ref: str, into: Path) -> None:
    """The plain files in and under the folder that `path` is in, if the revision has it."""

    def plain(member: tarfile.TarInfo, target: str) -> tarfile.TarInfo | None:
        return tarfile.data_filter(member, target) if member.isfile() else None

    archive = _git(path, "archive", "--format=tar", _revision(path, ref))
    if not archive.returncode:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(into, filter=plain)


def _revision(path: Path, ref: str) -> str:
    commit = _git(path, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if commit.returncode:
        why = commit.stderr.decode(errors="replace").strip() or f"git knows no commit {ref!r}"
        if _git(path, "rev-parse", "--git-dir").returncode:
            raise _no_base(path, why, "keep the file in a git repository, or compare two files")
        raise _no_base(path, why, "check the name; in CI, fetch the history (fetch-depth: 0)")
    return commit.stdout.decode().strip()


def _git(path: Path, *words: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", "-C", _real(path).parent, *words], capture_output=True)
    except OSError as error:
        raise _no_base(path, f"git cannot be run: {error.strerror}", "install git") from None


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _no_base(path: Path, problem: str, repair: str) -> TimingFileError:
    return TimingFileError(path, [Problem("--base", problem, repair)])
