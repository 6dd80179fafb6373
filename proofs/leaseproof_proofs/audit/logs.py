"""Reads the lines of event logs, oldest file first."""

import codecs
import contextlib
import functools
import gzip
import math
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, cast

import msgspec

from leaseproof.errors import RedactedError
from leaseproof_proofs.audit.findings import Finding, Report
from leaseproof_proofs.audit.schema import Event, Line, Step

LONGEST_LINE = 64 * 1024

_OPENING = b'{"v":'
_BEFORE_AN_OPENING = re.compile(rb'(?=\{"v":)')
_BLANK = b" \t\r\n\0"
_decode = msgspec.json.Decoder(Event).decode


class BadLogError(RedactedError):
    """A file cannot be read, or is not an event log."""


def read_logs(files: Sequence[str], report: Report) -> Iterator[Line]:
    empty = []
    for file in sorted(dict.fromkeys(files), key=_first_wall_ms):
        events = _read(file, report)
        if first := next(events, None):
            yield first
            yield from events
        else:
            empty.append(file)
    if len(empty) < len(set(files)):  # else it is said that no lease is held
        for file in empty:
            _lacks(report, file, 1, "the log is empty; leave it out if its process took no lease")


def _lacks(report: Report, file: str, line: int, message: str) -> None:
    report.add(Finding("doubt", "missing", message, file, line, math.inf))


def _first_wall_ms(file: str) -> float:
    with contextlib.suppress(OSError):
        if file != "-" and Path(file).is_file():  # a pipe can be read only once
            steps = (each for each in _read(file, Report()) if isinstance(each, Step))
            return next((step.wall_ms for step in steps), math.inf)
    return math.inf


def _open(file: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    if file == "-":
        return contextlib.nullcontext(sys.stdin.buffer)
    return cast(IO[bytes], gzip.open(file)) if file.endswith(".gz") else Path(file).open("rb")


def _read(file: str, report: Report) -> Iterator[Line]:
    try:
        with _open(file) as stream:
            texts = iter(functools.partial(stream.readline, LONGEST_LINE + 1), b"")
            for number, text in enumerate(texts, 1):
                if len(text) > LONGEST_LINE:
                    raise BadLogError(f"{file}:{number}: the line is longer than 64 KiB")
                try:
                    events = [_decode(text)]
                except ValueError, RecursionError:
                    events = _salvage(text, file, number, report)
                for event in events:
                    event.file, event.line = file, number
                    yield event
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadLogError(f"cannot read {file}: {reason}") from None


def _salvage(text: bytes, file: str, number: int, report: Report) -> list[Event]:
    """The next process to append goes on where a killed one's line broke off."""
    place = f"{file}:{number}"
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadLogError(f"{place}: the file is UTF-16; save it as UTF-8")
    if b"\0" in text:
        _lacks(report, file, number, "zeros stand in place of events, as after a power cut")
    events = []
    for piece in _BEFORE_AN_OPENING.split(text.removeprefix(codecs.BOM_UTF8)):
        piece = piece.strip(_BLANK)
        try:
            events += [_decode(piece)] if piece else []
        except (ValueError, RecursionError) as error:
            ends_early = "truncated" in str(error) or not piece.endswith(b"}")
            if not (ends_early and _OPENING.startswith(piece[: len(_OPENING)])):
                problem = "this is not an event of format version 1"
                raise BadLogError(f"{place}: {problem}: {str(error)[:200]}") from None
            report.tally["torn_lines"] += 1
            _lacks(report, file, number, "the line is cut off, so an event is lost")
    return events
