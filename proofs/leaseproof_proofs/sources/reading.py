"""From a path to subjects. This is the one place that asks what kind of file it is.

Subjects are lent for a block, in which a mistake in the user's own code is shown at its line.
"""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from leaseproof.errors import BadInputError
from leaseproof.timing.file.reader import choose_profile, locate
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.sources.models import is_model_file
from leaseproof_proofs.verify.subject import Nothing, Subject
lazy from leaseproof_proofs.sources.models.versions import committed_model, read_model
lazy from leaseproof_proofs.sources.timing_file import committed_profiles, read_profiles

type Profiles = dict[str | None, Subject]


@dataclass(frozen=True)
class Request:
    """What the user asked for. An option that means nothing for the file is refused."""

    file: str | None = None
    profile: str | None = None
    assignments: Sequence[str] = ()
    owners: int | None = None
    budget: Budget = field(default_factory=Budget)


@contextlib.contextmanager
def subjects(request: Request) -> Iterator[list[Subject]]:
    """Each profile, unless one is asked for."""
    path = locate(request.file)
    with _read(path, request) as profiles:
        if request.profile is None:
            yield list(profiles.values())
        else:
            yield [profiles[choose_profile(path, profiles, request.profile)]]


@contextlib.contextmanager
def one_subject(request: Request) -> Iterator[Subject]:
    path = locate(request.file)
    with _read(path, request) as profiles:
        yield profiles[choose_profile(path, profiles, request.profile)]


@contextlib.contextmanager
def earlier(request: Request, ref: str | None, other: str | None) -> Iterator[Profiles]:
    """From the file at a git revision, or else from the `other` file. It may be empty."""
    path = locate(request.file)
    if ref is not None and is_model_file(path):
        with committed_model(path, ref, request.assignments, request.budget) as model:
            yield {None: model} if model else {}
    elif ref is not None:
        yield {**committed_profiles(path, ref)}
    elif other is None:
        yield {}
    elif is_model_file(other) != is_model_file(path):
        raise BadInputError("give two timing files or two models: they share no property")
    else:
        with _read(Path(other), request, is_earlier=True) as profiles:
            yield profiles


def counterpart(old: Profiles, subject: Subject) -> Subject:
    return old.get(subject.profile) or old.get(None) or Nothing(subject.path)


@contextlib.contextmanager
def compared(
    request: Request, ref: str | None, other: str | None
) -> Iterator[list[tuple[Subject, Subject]]]:
    """Each old subject, with the one that replaces it."""
    with earlier(request, ref, other) as old, subjects(request) as new:
        pairs = []
        for each in new:
            if each.profile is None and old and None not in old:  # it replaces every old profile
                pairs += [(was, _as_profile(each, name)) for name, was in old.items()]
            else:
                pairs.append((counterpart(old, each), each))
        names = {each.profile for each in new}
        if request.profile is None and None not in names:
            gone = (name for name in old if name is not None and name not in names)
            pairs += [(old[name], Nothing(new[0].path, name)) for name in gone]
        yield pairs


def _as_profile(subject: Subject, name: str | None) -> Subject:
    renamed = copy.copy(subject)
    renamed.profile = name
    return renamed


@contextlib.contextmanager
def _read(path: Path, request: Request, *, is_earlier: bool = False) -> Iterator[Profiles]:
    if not is_model_file(path):
        if request.assignments:
            raise BadInputError("--set is for a model in a .py file; edit a timing file instead")
        yield {**read_profiles(path)}
    elif request.profile is not None or request.owners is not None:
        raise BadInputError("a model takes --set NAME=VALUE in place of --profile and --owners")
    else:
        with read_model(path, request.assignments, request.budget, is_earlier) as model:
            yield {None: model}
