"""A command's results as JUnit XML, Markdown or GitHub annotations."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from leaseproof import TimingFileError
from leaseproof.text import printable
from leaseproof_proofs.reports.entries import Entry
from leaseproof_proofs.sources.models import MistakeError
from leaseproof_proofs.sources.timing_file import line_of_problem
lazy from leaseproof_proofs.reports.rendering import render

_JUNIT_TAGS = {"failed": "failure", "unknown": "error"}
_GITHUB_LEVELS = {"failed": "error", "unknown": "error", "warning": "warning"}


def ci_lines(form: str, command: str, text: Sequence[str], entries: Sequence[Entry]) -> list[str]:
    if form == "github":
        return [*_annotations(entries), *(printable(line) for line in _as_log(text))]
    if form == "junit":
        return [_junit(command, entries)]
    summary = text[-1] if text else "bad input"
    return [render("results.md", command=command, summary=summary, entries=entries).rstrip()]


def error_entries(error: Exception) -> list[Entry]:
    if isinstance(error, MistakeError):
        path = error.path
        return [Entry(str(path), "the model", "unknown", error.problem, [], path, error.line)]
    if not isinstance(error, TimingFileError):
        return [Entry("leaseproof", "error", "unknown", str(error), [], Path(), 1)]
    return [
        Entry(
            str(error.path),
            each.key or "the file",
            "unknown",
            each.problem,
            [each.problem, f"repair: {each.repair}"],
            error.path,
            line_of_problem(error.path, each),
        )
        for each in error.problems
    ]


def _junit(command: str, entries: Sequence[Entry]) -> str:
    counts = {
        "tests": str(len(entries)),
        "failures": str(sum(entry.status == "failed" for entry in entries)),
        "errors": str(sum(entry.status == "unknown" for entry in entries)),
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=f"leaseproof {command}")
    for entry in entries:
        case = ElementTree.SubElement(
            suite,
            "testcase",
            classname=printable(entry.group),
            name=printable(entry.name),
            file=printable(str(entry.path)),
            line=str(entry.line),
        )
        tag = _JUNIT_TAGS.get(entry.status)
        message = {"message": printable(entry.summary)} if tag else {}
        body = ElementTree.SubElement(case, tag or "system-out", message)
        body.text = "\n".join(map(printable, entry.detail or [entry.summary]))
    ElementTree.indent(root)
    return str(ElementTree.tostring(root, "us-ascii", xml_declaration=True), "ascii")


def _annotations(entries: Sequence[Entry]) -> Iterator[str]:
    for entry in entries:
        if level := _GITHUB_LEVELS.get(entry.status):
            title = f"{entry.name}: {entry.summary}"
            place = f"file={_value(_in_workspace(entry.path))},line={entry.line}"
            message = _data("\n".join([entry.group, *(entry.detail or [entry.summary])]))
            yield f"::{level} {place},title={_value(title)}::{message}"


def _as_log(text: Sequence[str]) -> Iterator[str]:
    """So that no name from the file can pass for a workflow command."""
    return (line.replace("::", ": :").replace("##[", "# #[") for line in text)


def _in_workspace(path: Path) -> str:
    root = Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd()).resolve()
    whole = path.resolve()
    return (whole.relative_to(root) if whole.is_relative_to(root) else path).as_posix()


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _value(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
