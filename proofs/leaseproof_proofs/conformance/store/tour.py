"""A fixed run that draws each of the model's replies from a store, and watches each span end."""

from leaseproof_proofs.conformance.store.dialogue import Ask, Dialogue

_RACES = 8


def tour(dialogue: Dialogue) -> None:
    def ask(*asks: Ask) -> None:
        for each in asks:
            dialogue.ask(0, each)

    def outlive_the_lease() -> None:
        ask(Ask("read"), Ask("read", 1))
        dialogue.wait(1.2 + dialogue.terms.slack_ms / dialogue.terms.lease_ms)

    rival = Ask("acquire", 1, "b")
    ask(Ask("acquire"), Ask("acquire"), rival, Ask("write"), Ask("read", 2), Ask("break", 1))
    ask(Ask("renew", 1, "b"), Ask("release", 1, "b"), Ask("renew", token="unissued"))
    dialogue.wait(0.5)
    ask(Ask("renew"))
    dialogue.list_holders(2)
    dialogue.watch(0, Ask("read", 1))
    dialogue.watch(0, Ask("write"))
    ask(Ask("renew"), Ask("revoke"), Ask("break"), rival)
    # The first client's last sight of the name was its own lease.
    ask(Ask("write", token="earlier"), Ask("renew", token="earlier"), Ask("read"))
    ask(Ask("revoke", token="earlier"), Ask("revoke"), Ask("revoke"), Ask("acquire"))
    ask(Ask("write", 1, token="earlier"), Ask("renew", 1, "b", "earlier"), Ask("release", 1, "b"))
    dialogue.watch(0, Ask("read"))

    ask(Ask("acquire", breakable=True), Ask("break", 1, token="earlier"), Ask("break", 1))
    for ending in (Ask("release"), Ask("break", 1)):
        ask(Ask("acquire", keeps=True))
        outlive_the_lease()
        ask(rival, Ask("break", 1, token="earlier"), ending)
    ask(Ask("acquire", keeps=True))
    dialogue.watch(0, Ask("read", 2))
    dialogue.list_holders(2)

    ask(Ask("acquire"), Ask("release", party="p"), rival, rival._replace(party="q"))
    ask(rival._replace(party="p"), Ask("release", 1, "b", party="q"))
    dialogue.wait(1)
    ask(Ask("acquire"), Ask("release"))
    dialogue.watch(0, Ask("read"))
    ask(Ask("acquire"), Ask("release"))

    for _ in range(_RACES):
        dialogue.race(0, Ask("acquire"))
        ask(Ask("release"), Ask("release", 1, "b"), Ask("release", 2, "c"))
