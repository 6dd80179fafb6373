"""How much time and memory a command may spend before its answer is "unknown"."""

import time
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Budget:
    seconds: float = 300
    memory_mb: int = 4096
    started: float = field(default_factory=time.monotonic)

    def seconds_left(self) -> float:
        return self.seconds - (time.monotonic() - self.started)
