"""One run of a contract: its seeded choices, its virtual time and the story so far."""

import math
import random
from collections.abc import Callable

from leaseproof_proofs.binding.story import MismatchError
from leaseproof_proofs.conformance.scratch import Scratch
from leaseproof_proofs.conformance.simulation.process import Process, VirtualClock, VirtualTime


class Trial:
    def __init__(self, place: Scratch, seed: str) -> None:
        self.place = place
        self.seed = seed
        self.random = random.Random(seed)
        self.clock = VirtualClock(VirtualTime())
        self.story: list[str] = []
        self._case_began = 0

    @property
    def now(self) -> float:
        return self.clock.time.now_ms

    @now.setter
    def now(self, reading_ms: float) -> None:
        self.clock.time.now_ms = reading_ms

    def pick[T](self, *choices: T) -> T:
        return self.random.choice(choices)

    def one_in(self, count: int) -> bool:
        return self.random.randrange(count) == 0

    def go_near(self, *instants: float) -> None:
        """To one of `instants` or a millisecond from it, but never back."""
        target = self.pick(*(each for each in instants if each != math.inf))
        self.now = max(self.now, target + self.pick(-1, 0, 0, 1))

    def fire(self, process: Process) -> None:
        """The next timer, even if it is early."""
        if timer := process.next_timer():
            self.note("a timer fires")
            process.fire(timer)

    def note(self, what: str) -> None:
        self.story.append(f"{self.now:>10g} ms  {what}")

    def begin_case(self, what: str) -> None:
        """A row of a table, which owes nothing to the rows before it."""
        self._case_began = len(self.story)
        self.note(what)

    def expect(self, what: str, real: object, promised: object) -> None:
        if real != promised:
            self.note(f"{what}\n{'':15}runtime:  {real!r}\n{'':15}promised: {promised!r}")
            raise MismatchError("\n".join(self.story[self._case_began :]))

    def expect_timer(self, process: Process, due_ms: float) -> None:
        timer = process.next_timer()
        real_ms = timer.due_ms if timer else math.inf
        self.expect("the next timer", max(self.now, real_ms), max(self.now, due_ms))

    def expect_raised(self, kind: type[Exception], call: Callable[[], object]) -> str:
        """Returns the error's text."""
        try:
            real = call()
        except kind as error:
            return str(error)
        self.expect("the outcome", real, kind)
        return ""
