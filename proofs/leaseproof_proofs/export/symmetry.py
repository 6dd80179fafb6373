"""Which classes of members TLC may permute. It takes that on trust, so it is checked here."""

from collections.abc import Sequence

from leaseproof_model import Record
from leaseproof_proofs.export.branches import BranchWriter, Variables
from leaseproof_proofs.export.ticks import Ticked


def symmetric_classes(ticked: Ticked, variables: Variables) -> list[str]:
    """Those whose members can change places and leave the text of every method as it was."""
    everybody = ticked.layout.members

    def text(places: dict[Record, Record]) -> set[object]:
        names = {each: variables.words.member(places.get(each, each), {}) for each in everybody}
        writer = BranchWriter(variables, names)
        return {
            (call.name, *map(names.get, call.members), *map(frozenset, writer.step(move)))
            for cases in (ticked.actions, ticked.breaches, ticked.misses)
            for call, moves in cases.items()
            for move in moves
        }

    def are_alike(members: Sequence[Record]) -> bool:
        # A swap and a rotation generate every permutation.
        orders = ([*members[1::-1], *members[2:]], [*members[1:], members[0]])
        return all(text(dict(zip(members, order, strict=True))) == unmoved for order in orders)

    unmoved, classes = text({}), variables.words.classes
    return [name for name, members in classes.items() if len(members) > 1 and are_alike(members)]
