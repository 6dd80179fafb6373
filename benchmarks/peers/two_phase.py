"""examples/two_phase_commit.py for SPIN, in its smallest state, and for TLC."""

from collections.abc import Iterator


def promela(count: int) -> Iterator[str]:
    """A status is 0 to 3: working, prepared, committed, aborted. The decision is 0, 2 or 3."""
    managers = range(count)
    yield "unsigned decision : 2;"
    yield from (f"unsigned status{n} : 2; bit sent{n}; bit counted{n};" for n in managers)
    committed, aborted = (" || ".join(f"status{n} == {s}" for n in managers) for s in (2, 3))
    steps = [
        f"({committed}) && ({aborted}) -> assert(false)",
        f"decision == 0 && {' && '.join(f'counted{n}' for n in managers)} -> decision = 2",
        "decision == 0 -> decision = 3",
    ]
    for n in managers:
        steps += [
            f"status{n} == 0 -> status{n} = 1; sent{n} = 1",
            f"status{n} == 0 -> status{n} = 3",
            f"decision == 0 && sent{n} -> counted{n} = 1",
            f"decision != 0 -> status{n} = decision",
        ]
    yield from ("active proctype commit() { do", *(f":: d_step {{ {s} }}" for s in steps), "od }")


TLA = r"""---- MODULE Commit ----
EXTENDS Naturals
CONSTANT Count
VARIABLES status, sent, counted, decision
Managers == 1..Count
Init == status = [m \in Managers |-> 0] /\ sent = {} /\ counted = {} /\ decision = 0
Becomes(m, new) == status' = [status EXCEPT ![m] = new] /\ UNCHANGED <<counted, decision>>
Decide(new) == decision = 0 /\ decision' = new /\ UNCHANGED <<status, sent, counted>>
Next ==
  \/ counted = Managers /\ Decide(2)
  \/ Decide(3)
  \/ \E m \in Managers :
    \/ status[m] = 0 /\ Becomes(m, 1) /\ sent' = sent \cup {m}
    \/ status[m] = 0 /\ Becomes(m, 3) /\ UNCHANGED sent
    \/ decision # 0 /\ Becomes(m, decision) /\ UNCHANGED sent
    \/ /\ decision = 0 /\ m \in sent
       /\ counted' = counted \cup {m} /\ UNCHANGED <<status, sent, decision>>
Consistent == (\A m \in Managers : status[m] # 2) \/ (\A m \in Managers : status[m] # 3)
====
"""
TLC_CONFIG = "CONSTANT Count = {}\nINIT Init\nNEXT Next\nINVARIANT Consistent\n"
