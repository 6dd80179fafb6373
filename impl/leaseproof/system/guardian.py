"""Runs a command so that it and all its descendants end in time, whichever one process fails.

    parent -> backup -> guardian -> command

The backup is this file, run as a script in a process session of its own, and it forks the guardian.
Each hears the deadline from the parent, adopts the orphans below it, and ends the command if the
deadline passes or either of the other two dies. It imports little, to start quickly.
"""

import contextlib
import os
import select
import signal
import struct
import sys
import time
from collections.abc import Callable, Collection, Mapping, Sequence
lazy import ctypes
lazy import socket
lazy import subprocess

lazy from leaseproof.errors import MayLingerError
lazy from leaseproof.system.clock import now_ms

_STOPPING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
FORWARDED = (*_STOPPING, signal.SIGUSR1, signal.SIGUSR2)
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_IS_LINUX = sys.platform == "linux"
_PR_SET_CHILD_SUBREAPER = 36
_ORDER = struct.Struct("?d")  # a signal's number if true, else a deadline
_REPORT = struct.Struct("id")  # the exit code, and when all had gone (0: it never started)
_LONGEST_WAIT_MS = 100  # a timed wait stands still during a suspend
_EXIT_WAIT_S = 1
_BACKUP_DIED, _TIMED_OUT, _CANNOT_RUN, _BY_SIGNAL = -1, 124, 127, 128


def _now_ms() -> float:
    return time.clock_gettime(_CLOCK) * 1000


class Guarded:
    """The parent's side. The command gets SIGTERM at the deadline, and SIGKILL after that."""

    gone_ms: float | None = None
    """After `wait`: the `now_ms` at which nothing of the command was left."""

    def __init__(
        self,
        command: Sequence[str],
        folder: str | None,
        env: Mapping[str, str],
        remaining_ms: Callable[[], float],
        kill_after_ms: float,
        *,
        inherits_files: bool = False,
    ) -> None:
        """Without `inherits_files`, the command gets only standard output and standard error."""
        self._remaining_ms = remaining_ms
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            self._guardian, guardian_end = socket.socketpair()
            ours.enter_context(self._guardian)
            ends = [theirs.enter_context(guardian_end).fileno()]
            self._backup, backup_end = socket.socketpair()
            ours.enter_context(self._backup)
            ends.append(theirs.enter_context(backup_end).fileno())
            for line in (self._guardian, guardian_end, self._backup, backup_end):
                line.setblocking(True)  # whatever socket.setdefaulttimeout says
            numbers = map(str, [*ends, self._deadline_ms(), kill_after_ms])
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", __file__, *numbers, *command],
                stdin=None if inherits_files else subprocess.DEVNULL,
                pass_fds=ends + (_inheritable_files() if inherits_files else []),
                cwd=folder,
                env=env,
                start_new_session=True,
            )
            self._lines = ours.pop_all()

    def send(self, number: int = signal.SIGTERM) -> None:
        """To the command's process group. It does not move the deadline."""
        _send(self._guardian, _ORDER.pack(True, number))

    def move_deadline(self) -> None:
        """To what `remaining_ms` now says, unless it has passed."""
        order = _ORDER.pack(False, self._deadline_ms())
        _send(self._backup, order)
        _send(self._guardian, order)

    def wait(self) -> int:
        """The exit code, as a shell gives it, once no descendant is left."""
        code = None
        with self._lines:
            with contextlib.suppress(ConnectionResetError, struct.error):  # the guardian has died
                code, gone_ms = _REPORT.unpack(self._guardian.recv(_REPORT.size))
                self.gone_ms = gone_ms + (now_ms() - _now_ms())  # they differ in a time namespace
            self._process.send_signal(signal.SIGCONT)
            try:
                self._process.wait(None if code is None else _EXIT_WAIT_S)
            except subprocess.TimeoutExpired:  # it is frozen, and has nothing left to guard
                self._process.kill()
                self._process.wait()
        if code is None or not _IS_LINUX:
            _kill_session(self._process.pid)
        if code is None or code == _BACKUP_DIED:
            raise MayLingerError("the command's guardian died")
        return int(code)

    def _deadline_ms(self) -> float:
        return _now_ms() + self._remaining_ms()  # in this order, a pause cannot stretch it


def _send(line: socket.socket, order: bytes) -> None:
    with contextlib.suppress(OSError):  # it has ended, or is frozen
        line.send(order, socket.MSG_DONTWAIT | getattr(socket, "MSG_NOSIGNAL", 0))


def _inheritable_files() -> list[int]:
    found = []
    for number in map(int, os.listdir("/dev/fd")):  # noqa: PTH208  (pathlib is slow to load)
        with contextlib.suppress(OSError):  # the listing's own
            found += [number] * os.get_inheritable(number)
    return found


# ---- The processes of this host


class _Process:
    def __init__(self, pid: int) -> None:
        with open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
            fields = stat.read().rpartition(b")")[2].split()
        self.pid = pid
        self.parent, self.group, self.session = map(int, fields[1:4])
        self._ignored = int(fields[30])

    def ignores(self, number: int) -> bool:
        return bool(self._ignored >> (number - 1) & 1)


def _family(is_root: Callable[[_Process], bool]) -> list[_Process]:
    """The roots and all below them, parents first. Only Linux lists them."""
    found: list[_Process] = []
    children: dict[int, list[_Process]] = {}
    for name in filter(str.isdecimal, os.listdir("/proc") if _IS_LINUX else ()):  # noqa: PTH208
        with contextlib.suppress(OSError, IndexError, ValueError):  # it has just ended
            each = _Process(int(name))
            (found if is_root(each) else children.setdefault(each.parent, [])).append(each)
    for each in found:
        found += children.pop(each.pid, ())
    return found


def _descendants() -> list[_Process]:
    me = os.getpid()
    return _family(lambda each: each.parent == me)


def _signal(targets: Collection[int], number: int) -> None:
    """A negative target is a process group."""
    for target in targets:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)


def _kill_session(session: int) -> None:
    """All that can still be found if both guardians have died."""
    members = _family(lambda each: each.session == session)
    _signal({-session, *(-each.group for each in members)}, signal.SIGKILL)


# ---- The guardian and its backup


class _Watch:
    """Of one child and all below it: the guardian's is the command, the backup's the guardian."""

    def __init__(
        self, child: int, backup: int, orders: int, deadline_ms: float, kill_after_ms: float
    ) -> None:
        self._child = child
        self._backup = backup  # its process group is the command's too
        self._is_backup = backup == os.getpid()
        self._orders = orders
        self._deadline_ms = deadline_ms
        self._kill_after_ms = kill_after_ms
        self._code: int | None = None
        self._is_ending = False
        self._asked_ms, self._asked_with = -float("inf"), 0
        self._not_asked: set[int] = set()
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        self._watched = select.poll()
        for descriptor in (self._woken, orders):
            self._watched.register(descriptor, select.POLLIN)

    def run(self) -> int:
        """The child's exit code, once no descendant is left."""
        try:
            self._wait_out_grace()
        finally:
            while self._reap():
                targets = [each.pid for each in _descendants()] if _IS_LINUX else self._groups()
                _signal(targets, signal.SIGKILL)
                time.sleep(0.001)
        assert self._code is not None
        return self._code

    def _wait_out_grace(self) -> None:
        while True:
            now = _now_ms()
            while self._listen(0):  # after a freeze, the latest deadline is the last in the queue
                pass
            if not self._reap():
                return
            partner = self._partner()
            if partner:
                _signal([partner], signal.SIGCONT)  # a stopped guardian would pass nothing on
            if self._code is not None or not partner:
                self._deadline_ms = min(self._deadline_ms, now)
            if now >= self._deadline_ms and not self._is_ending:
                self._is_ending = True
                if not (self._is_backup and partner):
                    self._ask_all_to_stop()
            due_ms = self._deadline_ms + self._kill_after_ms * self._is_ending
            if self._is_ending and now >= due_ms:
                if not (self._is_backup and partner) or now >= due_ms + _EXIT_WAIT_S * 1000:
                    return
                # The guardian is spared a little longer, to give its report.
                _signal({each.pid for each in _descendants()} - {partner}, signal.SIGKILL)
                due_ms = now + _LONGEST_WAIT_MS
            self._listen(min(_LONGEST_WAIT_MS, max(0, due_ms - _now_ms())))

    def _partner(self) -> int | None:
        if self._is_backup:
            return self._child if self._code is None else None
        return self._backup if os.getppid() == self._backup else None

    def _reap(self) -> bool:
        """Whether a descendant is left. Orphans become our children, so one of those is."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._child and self._code is None:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self._code = code if code >= 0 else _BY_SIGNAL - code
        except ChildProcessError:
            return False
        return True

    def _listen(self, wait_ms: float) -> bool:
        """Whether an order came."""
        ready = dict(self._watched.poll(wait_ms))
        if self._woken in ready:
            os.read(self._woken, 4096)
        if self._orders not in ready:
            return False
        try:
            is_signal, value = _ORDER.unpack(os.read(self._orders, _ORDER.size))
        except OSError, struct.error:  # the parent has died
            self._watched.unregister(self._orders)
            is_signal, value = False, min(self._deadline_ms, _now_ms())
        if is_signal:
            self._forward(int(value))
        elif not self._is_ending:
            self._deadline_ms = value
        return True

    def _groups(self) -> set[int]:
        """The command's first process group, and its own if it has made one."""
        groups = {-self._backup}
        if self._code is None:
            with contextlib.suppress(ProcessLookupError):
                groups.add(-os.getpgid(self._child))
        return groups

    def _forward(self, number: int) -> None:
        if self._is_ending and number == signal.SIGTERM:  # they have all had one
            return
        groups = self._groups()
        if number in _STOPPING:
            self._asked_ms, self._asked_with = _now_ms(), number
            self._not_asked = {
                each.pid
                for each in _descendants()
                if -each.group not in groups or each.ignores(number)
            }
        _signal(groups, number)

    def _ask_all_to_stop(self) -> None:
        everyone = _descendants()
        groups = self._groups() | {-each.group for each in everyone}
        # A second signal would cut a clean-up short. But a SIGHUP, say, may have meant "reload".
        meant_stop = self._asked_with == signal.SIGTERM or self._code is not None
        if meant_stop and _now_ms() < self._asked_ms + self._kill_after_ms:
            _signal(self._not_asked & {each.pid for each in everyone}, signal.SIGTERM)
        else:
            _signal(groups, signal.SIGTERM)
        _signal(groups, signal.SIGCONT)


def _adopt_orphans() -> None:
    if _IS_LINUX and ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError("this kernel does not let a process adopt orphans")


def _start(command: Sequence[str], group: int, mask: Collection[int], on_child: int) -> int:
    """`mask` and `on_child`, the handler of SIGCHLD, are those that the backup was started with."""
    if pid := os.fork():
        with contextlib.suppress(OSError):  # it has done so itself
            os.setpgid(pid, group)
        return pid
    try:
        os.setpgid(0, group)
        signal.signal(signal.SIGCHLD, signal.Handlers(on_child))
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them for itself
            signal.signal(number, signal.SIG_DFL)
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.execvp(command[0], list(command))
    except (OSError, ValueError) as error:
        name = "the command" if {"@", "="} & set(command[0]) else command[0]  # it may be a secret
        print(f"cannot run {name}: {getattr(error, 'strerror', error)}", file=sys.stderr)
    finally:
        os._exit(_CANNOT_RUN)


def _main(
    orders: int, backup_orders: int, deadline_ms: float, kill_after_ms: float, command: list[str]
) -> None:
    # Blocked, and not handled, so that the command inherits what was ignored.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    on_child = signal.signal(signal.SIGCHLD, lambda *_: None)
    assert isinstance(on_child, int)
    backup = os.getpid()
    _adopt_orphans()
    if guardian := os.fork():
        os.close(orders)
        _Watch(guardian, backup, backup_orders, deadline_ms, kill_after_ms).run()
        return
    os.close(backup_orders)
    os.set_inheritable(orders, False)
    os.setpgid(0, 0)  # so that no signal to one process group reaches both
    _adopt_orphans()
    code, gone_ms = _TIMED_OUT, 0.0
    if _now_ms() < deadline_ms:
        child = _start(command, backup, mask, on_child)
        code = _Watch(child, backup, orders, deadline_ms, kill_after_ms).run()
        gone_ms = _now_ms()
    if _IS_LINUX and os.getppid() != backup:
        code = _BACKUP_DIED
    with contextlib.suppress(OSError):  # the parent has died
        os.write(orders, _REPORT.pack(code, gone_ms))


if __name__ == "__main__":
    _main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), float(sys.argv[4]), sys.argv[5:])
    os._exit(0)
