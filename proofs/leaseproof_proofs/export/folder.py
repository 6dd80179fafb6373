"""Writes an export, and touches no file that an earlier export did not write."""

from collections.abc import Mapping
from pathlib import Path

from leaseproof.errors import BadInputError
from leaseproof.text import printable

MARK = "Written by `leaseproof export`, which replaces any file that starts with this line."


def write_export(files: Mapping[Path, str], obligation_folders: list[Path]) -> None:
    """Nothing is written unless everything may be. Obligations that are gone are removed."""
    try:
        for path in files:
            if (path.exists() or path.is_symlink()) and not _is_ours(path):
                raise BadInputError(
                    f"{printable(str(path))} exists, and is not from an export; give another folder"
                )
        for folder in {path.parent for path in files}:
            folder.mkdir(parents=True, exist_ok=True)
        for folder in obligation_folders:
            for path in folder.glob("*/*.smt2"):
                if path not in files and _is_ours(path):
                    path.unlink()
        for path, text in files.items():
            path.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        where = printable(str(error.filename or "the export"))
        raise BadInputError(f"cannot write {where}: {error.strerror}") from None


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as stream:
        return MARK.encode() in stream.readline(2 * len(MARK))
