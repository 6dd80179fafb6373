"""What a store is asked. Real time cannot be replayed, so no run is ever shrunk or repeated."""

from random import Random

from leaseproof_proofs.conformance.store.dialogue import CLIENTS, Ask, Dialogue, Kind

_RACES = 8
_MOVES_A_RUN = 32
_ANY: tuple[Kind, ...] = ("acquire", "renew", "release", "write", "break", "revoke", "read")


def tour(dialogue: Dialogue) -> None:
    """A fixed run that draws each of the model's replies, and watches each span end."""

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


def random_run(dialogue: Dialogue, random: Random) -> None:
    pick = random.choice

    def any_ask(*kinds: Kind) -> Ask:
        return Ask(
            pick(kinds),
            random.randrange(CLIENTS),
            pick("aab"),
            pick(("latest", "latest", "latest", "earlier", "unissued")),
            keeps=pick((False, True)),
            breakable=pick((False, True)),
            party=pick((None, None, "p", "q")),
        )

    for _ in range(_MOVES_A_RUN):
        name, asks = pick((0, 0, 0, 1)), [any_ask("acquire", *_ANY) for _ in range(pick((2, 5)))]
        match random.randrange(6):
            case 0:
                first = any_ask("acquire")
                asks = [first, *(ask._replace(lease_id=first.lease_id) for ask in asks)]
            case 1:
                dialogue.race(name, any_ask("acquire", "renew", "release", "write", "break"))
            case 2:
                dialogue.wait(pick((0.3, 0.8, 1, 1.1)))
            case 3:
                dialogue.watch(name, any_ask("read", "write"))
            case 4:
                dialogue.list_holders(random.randrange(CLIENTS))
        for ask in asks:
            dialogue.ask(name, ask)
