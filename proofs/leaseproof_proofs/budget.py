"""How much time and memory a command may spend before its answer is "unknown"."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Budget:
    seconds: float = 300
    memory_mb: int = 4096
    started: float = field(default_factory=time.monotonic)
    on_look: Callable[[], object] = bool
    """Called whenever work looks at the time, which long work does often."""

    def seconds_left(self) -> float:
        self.on_look()
        return self.seconds - (time.monotonic() - self.started)
