"""A real thread that runs only while its driver waits for it, so that runs are repeatable."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

_STUCK_AFTER_S = 60
_CURRENT = threading.local()


class SteppedThread:
    def __init__(self, function: Callable[[], object]) -> None:
        self.ended = False
        self._awaited: Future[Any] | None = None
        self._interrupted = False
        self._error: Exception | None = None
        self._resumed = threading.Semaphore(0)
        self._blocked = threading.Semaphore(0)
        self._thread = threading.Thread(target=self._main, args=(function,), daemon=True)
        self._thread.start()

    @property
    def is_ready(self) -> bool:
        return not self.ended and self._awaited is not None and self._awaited.done()

    def resume(self, *, interrupt: bool = False) -> None:
        """Until it waits again, or ends. An interrupt is a Ctrl-C in its wait."""
        self._interrupted, self._awaited = interrupt, None
        self._resumed.release()
        if not self._blocked.acquire(timeout=_STUCK_AFTER_S):
            raise RuntimeError("the runtime blocked on something other than its host")
        if self.ended:
            self._thread.join()
        if self._error:
            raise self._error

    @staticmethod
    def wait_for(future: Future[Any]) -> None:
        while not future.done():
            thread: SteppedThread | None = getattr(_CURRENT, "thread", None)
            if thread is None:
                raise RuntimeError("the runtime blocked an event loop or a callback")
            thread._awaited = future
            thread._blocked.release()
            thread._resumed.acquire()
            if thread._interrupted:
                raise KeyboardInterrupt

    def _main(self, function: Callable[[], object]) -> None:
        _CURRENT.thread = self
        self._resumed.acquire()
        try:
            function()
        except KeyboardInterrupt:
            pass
        except Exception as error:
            self._error = error
        finally:
            self.ended = True
            self._blocked.release()
