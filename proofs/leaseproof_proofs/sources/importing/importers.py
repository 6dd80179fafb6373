"""Offers a file to each system's importer."""

from collections.abc import Sequence

from leaseproof import TimingFileError
from leaseproof.timing.file.reader import DEFAULT_PATH, read_profiles
from leaseproof_proofs.sources.importing import documents, patroni
from leaseproof_proofs.sources.importing.found import Import, UnimportableError
from leaseproof_proofs.sources.importing.kubernetes import importer as kubernetes
from leaseproof_proofs.sources.importing.writer import timing_file

IMPORTERS = (kubernetes.find, patroni.find)
"""Each takes a file's documents, and finds nothing in those of another system."""
_NOTHING = (
    "it has no lease timings: no container with leader-election flags, no kube-scheduler or "
    "kube-controller-manager, no leaderElection block, and no Patroni configuration"
)


def imported(source: str, inputs: Sequence[documents.Input]) -> tuple[list[str], Import]:
    """The lines of a timing file that `check` can read, and what they were made from."""
    parsed = [document for each in inputs for document in each.documents]
    try:
        results = [importer(parsed) for importer in IMPORTERS]
    except RecursionError:
        raise UnimportableError("its aliases are nested too deeply") from None
    found = [each for result in results for each in result.found]
    skipped = [each for result in results for each in result.skipped]
    if not found and skipped:
        raise UnimportableError(f"there is nothing to check: {'; '.join(skipped[:5])}")
    if not found:
        hint = f". If it is a template, {documents.RENDER}" * any(x.has_placeholder for x in inputs)
        raise UnimportableError(_NOTHING + hint)
    lines = timing_file(source, found, skipped)
    try:
        read_profiles(DEFAULT_PATH, "\n".join(lines).encode())
    except TimingFileError as error:
        key, problem, repair = error.problems[0]
        raise UnimportableError(f"its timings are not valid: {key}: {problem}; {repair}") from None
    return lines, Import(found, skipped, [each for result in results for each in result.warnings])
