"""Shows on a terminal what long work is doing."""

import contextlib
import dataclasses
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

lazy from tqdm import tqdm

from leaseproof_proofs.budget import Budget

_QUIET_S = 0.7


def bar(**options: Any) -> tqdm[Any]:
    """It is drawn only on a terminal, and leaves no line, thread or process behind."""
    tqdm.monitor_interval = 0  # its thread must not be there at a fork
    tqdm.set_lock(threading.RLock())  # its own starts a tracker process, which outlives us
    return tqdm(leave=False, disable=not sys.stderr.isatty(), **options)


@contextlib.contextmanager
def progress(budget: Budget) -> Iterator[tuple[Budget, Callable[[str], None]]]:
    """A budget that keeps the line alive, and a function to call as each step begins."""
    if not sys.stderr.isatty():
        yield budget, lambda _: None
        return
    line = bar(bar_format="[{elapsed}] step {n}: {desc}", delay=_QUIET_S, miniters=0)
    pid = os.getpid()

    def step(what: str | None = None) -> None:
        if os.getpid() == pid:
            line.desc = what or line.desc
            line.update(what is not None)

    with line:
        yield dataclasses.replace(budget, on_look=step, started=time.monotonic()), step
