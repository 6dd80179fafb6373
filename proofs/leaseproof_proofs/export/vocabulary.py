"""TLA+ names for a model's fields, members and values. No two things get the same one."""

import re
import string
import urllib.parse
from collections.abc import Iterable, Mapping
from enum import Enum

from leaseproof_model import Record
from leaseproof_model.semantics.layout import Layout

Parameters = Mapping[Record, str]
"""The members that go by a parameter's name in the definition that is being written."""

_RESERVED = """
    ACTION ASSUME ASSUMPTION AXIOM BOOLEAN BY CASE CHOOSE CONSTANT CONSTANTS COROLLARY DEF DEFINE
    DEFS DOMAIN ELSE ENABLED EXCEPT EXTENDS FALSE HAVE HIDE IF IN INSTANCE LAMBDA LEMMA LET LOCAL
    MODULE NEW OBVIOUS OMITTED ONLY OTHER PICK PROOF PROPOSITION PROVE QED RECURSIVE STATE STRING
    SUBSET SUFFICES TAKE TEMPORAL THEN THEOREM TRUE UNCHANGED UNION USE VARIABLE VARIABLES WITH
    WITNESS
    ACTION_CONSTRAINT ACTION_CONSTRAINTS ALIAS CHECK_DEADLOCK CONSTRAINT CONSTRAINTS INIT INVARIANT
    INVARIANTS NEXT POSTCONDITION PROPERTIES PROPERTY SPECIFICATION SYMMETRY TYPE TYPE_CONSTRAINT
    VIEW
    Cardinality FiniteSets Int Integers IsFiniteSet Nat Naturals Sequences
    Any Assert JavaTime Permutations Print PrintT RandomElement SortSeq TLC TLCEval TLCGet TLCSet
    ToString
    Init Min Next OnTime Rank Renumber Spec Symmetry Tick View held m n vars x y
"""
_SAFE_IN_TEXT = " " + re.sub(r'["%\\*]', "", string.punctuation)


def plain(text: str) -> str:
    """One line of ASCII that can neither end a string nor open or close a comment."""
    return urllib.parse.quote(text, safe=_SAFE_IN_TEXT, errors="backslashreplace")


class Names:
    def __init__(self, reserved: Iterable[str] = _RESERVED.split()) -> None:
        self._taken = set(reserved)
        self._given: dict[object, str] = {}

    def identifier(self, kind: object, wanted: str) -> str:
        name = re.sub(r"[^A-Za-z0-9]", "_", wanted)
        usable = re.match(r"(?![WS]F_)[A-Za-z]", name)
        return self.unique((kind, wanted), name if usable else f"id_{name}")

    def unique(self, key: object, wanted: str) -> str:
        if key not in self._given:
            while wanted in self._taken:
                wanted += "_"
            self._taken.add(wanted)
            self._given[key] = wanted
        return self._given[key]


class Vocabulary:
    """A shared field is a variable. A member's field is a function of its class's members."""

    def __init__(self, layout: Layout, *, as_constants: bool = False) -> None:
        """Members are strings, or else constants, which are all that TLC can permute."""
        self.names = Names()
        self._layout = layout
        labels = Names(())
        self._members = {each: labels.unique(each, plain(repr(each))) for each in layout.members}
        self.constants = {
            member: self.names.identifier(member, repr(member))
            for member in (layout.members if as_constants else ())
        }
        self.classes: dict[str, list[Record]] = {}
        for member in layout.members:
            self.classes.setdefault(self.class_of(member), []).append(member)
        self.variable_of = [self._variable(slot.record, slot.field) for slot in layout.slots]
        self._values = [self._spelt(slot.domain) for slot in layout.slots]

    def class_of(self, member: Record) -> str:
        return self.names.identifier(type(member), type(member).__name__)

    def member(self, member: Record, parameters: Parameters) -> str:
        return parameters.get(member) or self.constants.get(member) or f'"{self._members[member]}"'

    def set_of(self, members: Iterable[Record]) -> str:
        listed = list(dict.fromkeys(members))
        if set(listed) == set(self.classes[self.class_of(listed[0])]):
            return self.class_of(listed[0])
        return self.listed(listed)

    def listed(self, members: Iterable[Record]) -> str:
        return "{" + ", ".join(self.member(each, {}) for each in members) + "}"

    def field(self, slot: int, parameters: Parameters) -> str:
        record = self._layout.slots[slot].record
        index = "" if record is self._layout.model else f"[{self.member(record, parameters)}]"
        return self.variable_of[slot] + index

    def value(self, slot: int, index: int, parameters: Parameters) -> str:
        value = self._layout.slots[slot].domain[index]
        if isinstance(value, Record):
            return self.member(value, parameters)
        return self._values[slot][index]

    def _variable(self, record: Record, field: str) -> str:
        prefix = "" if record is self._layout.model else f"{self.class_of(record)}_"
        return self.names.identifier(("field", type(record)), prefix + field)

    def _spelt(self, domain: tuple[object, ...]) -> list[str]:
        """TLC refuses to compare values of different types, so a mixed domain is all strings."""
        if all(isinstance(value, bool) for value in domain):
            return [str(value).upper() for value in domain]
        if all(type(value) is int and abs(value) < 2**31 for value in domain):
            return [str(value) for value in domain]
        labels = Names(self._members.values())
        texts = (value.name if isinstance(value, Enum) else str(value) for value in domain)
        return [f'"{labels.unique(n, plain(text))}"' for n, text in enumerate(texts)]
