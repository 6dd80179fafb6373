"""Refuses a timing that is in the input and was not read: a default would stand in for it."""

import re
from collections.abc import Collection, Iterator, Sequence

from leaseproof_proofs.sources.importing.found import UnimportableError
from leaseproof_proofs.sources.importing.kubernetes import names
from leaseproof_proofs.sources.importing.kubernetes.command_line import CommandLine
from leaseproof_proofs.sources.importing.kubernetes.resources import (
    NEVER_READ,
    Place,
    Resources,
    name_of,
    short,
    text,
)

# What the API server adds to a resource repeats it.
_COPIES = ("managedFields", "kubectl.kubernetes.io/last-applied-configuration")
_ABOUT_ELECTION = re.compile(r"leader|(?<!s)election", re.IGNORECASE)
_OF_A_LEADER = re.compile(r"leader.*(duration|deadline|period|timeout|interval|ttl|release)")


def require_none_in_container(line: CommandLine, *, elects: bool) -> None:
    """Everything but the names of its flags."""
    is_timing = names.may_be_a_timing if elects else names.is_surely_a_timing
    for name, value in line.unreferenced.items():
        is_named = is_timing(name) or (elects and _OF_A_LEADER.search(names.letters(name)))
        if is_named or names.timing_in(value or "", elects=elects):
            raise UnimportableError(
                f"the variable {names.shown(name)} seems to set a timing, and only the program "
                f"knows how; {names.BY_HAND}"
            )
    for before, word in zip(["", *line.words], line.words, strict=False):
        flag, _, value = word.partition("=") if word.startswith("-") else (before, "", word)
        if names.letters(flag) != "featuregates" and (
            found := names.timing_in(value, elects=elects)
        ):
            raise UnimportableError(f"{found} is not written as a flag; {names.BY_HAND}")


def require_none_elsewhere(
    parsed: Sequence[object], resources: Resources, variables: Collection[Place]
) -> None:
    read = {*variables, *resources.embedded}
    read |= {(id(x.spec), key) for x in resources.containers for key in ("command", "args", "env")}
    blocks = {id(each.keys) for each in resources.blocks}
    # A block shares the very strings of an anchor that it merges in with <<.
    merged = {(k, id(v)) for x in resources.blocks for k, v in x.keys.items() if isinstance(v, str)}

    def timings(node: object, elects: bool) -> Iterator[str | None]:
        if isinstance(node, str):
            yield names.timing_in(node, elects=elects)
        elif isinstance(node, list):
            for each in node:
                yield from timings(each, elects)
        elif isinstance(node, dict) and node.get("kind") not in NEVER_READ:
            beside_a_switch = any(_ABOUT_ELECTION.match(text(key)) for key in node)
            for key, value in node.items():
                if key in _COPIES or (id(node), text(key)) in read or id(value) in blocks:
                    continue
                if (key, id(value)) in merged:
                    continue
                yield names.timing_in(text(key), elects=elects or beside_a_switch)
                yield from timings(value, elects or bool(_ABOUT_ELECTION.search(text(key))))

    for document in (*parsed, *(x for each in resources.embedded.values() for x in each)):
        if found := next(filter(None, timings(document, elects=False)), None):
            own = document if isinstance(document, dict) else {}
            place = f"{short(own.get('kind'))} {name_of(own)}".strip() or "a document"
            raise UnimportableError(
                f"{found}, in {place}, seems to be a timing, and is in neither a container's flags "
                f"nor a leaderElection block; put it there, or {names.BY_HAND}"
            )
