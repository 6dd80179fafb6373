"""The words that a container's program is started with."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from leaseproof_proofs.sources.importing.kubernetes import shell
from leaseproof_proofs.sources.importing.kubernetes.resources import (
    Container,
    Place,
    Resources,
    table,
    tables,
    text,
)

_REFERENCE = re.compile(r"\$\$|\$\((\w+)\)")
_SHELL_REFERENCE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_RUNS_A_SCRIPT = re.compile(r"-[a-z]*c[a-z]{0,3}")
_WORTH_SPLITTING = re.compile(
    r"leader|election|renew.?deadline|lease.?duration|scheduler|controller-manager|--config",
    re.IGNORECASE,
)
# Variables can refer to each other, so without limits a few lines could fill the memory.
_LONGEST_VALUE, _MOST_REFERENCES = 1000, 100


class CommandLine(NamedTuple):
    words: list[str]
    """A reference to a variable whose value is not in the file is left as it is."""
    is_script: bool
    unreferenced: Mapping[str, str | None]
    """The variables that the program can only be reading for itself."""
    sources: set[Place]
    """The entries of ConfigMaps that are its variables."""

    def flags(self) -> Iterator[tuple[str, str | None, str]]:
        """Each flag, what follows its `=` if it has one, and the next word."""
        for word, following in zip(self.words, [*self.words[1:], ""], strict=False):
            if word.startswith("-"):
                flag, equals, value = word.partition("=")
                yield flag, value if equals else None, following

    def flag_names(self) -> list[str]:
        return [flag for flag, _, _ in self.flags()]


def command_line(container: Container, resources: Resources) -> CommandLine:
    used: set[str] = set()
    variables, sources = _variables(container, resources, used)
    parts = (container.spec.get(key) or [] for key in ("command", "args"))
    written = [text(x) for part in parts for x in (part if isinstance(part, list) else [part])]
    words: list[str] = []
    is_script = False
    for word in (_expanded(_REFERENCE, each, variables, used) for each in written):
        after_shell = any(map(_RUNS_A_SCRIPT.fullmatch, words[-2:]))
        if after_shell and not word.startswith("-"):
            words += _script(word, variables, used)
            is_script = True
        else:
            words.append(word)
    unreferenced = {name: value for name, value in variables.items() if name not in used}
    return CommandLine(words, is_script, unreferenced, sources)


def _script(script: str, variables: Mapping[str, str | None], used: set[str]) -> list[str]:
    script = shell.without_comments(script)
    assigned = set(re.findall(r"\b(\w+)=", script))
    inherited = {name: value for name, value in variables.items() if name not in assigned}
    script = _expanded(_SHELL_REFERENCE, script, inherited, used)
    return shell.words(script) if _WORTH_SPLITTING.search(script) else []


def _variables(
    container: Container, resources: Resources, used: set[str]
) -> tuple[dict[str, str | None], set[Place]]:
    """None for a value that is not in the file, or is in a Secret."""

    def data(reference: object) -> dict[object, object]:
        config_map = resources.config_map(table(reference).get("name"), container)
        return table(table(config_map).get("data"))

    found: dict[str, str | None] = {}
    sources: set[Place] = set()
    for source in tables(container.spec.get("envFrom")):
        if values := data(source.get("configMapRef")):
            found |= {text(source.get("prefix")) + text(k): text(v) for k, v in values.items()}
            sources |= {(id(values), text(key)) for key in values}
        else:  # it may replace any of those before it
            found = dict.fromkeys(found)
    for each in tables(container.spec.get("env")):
        name = text(each.get("name"))
        if "valueFrom" in each:
            reference = table(table(each["valueFrom"]).get("configMapKeyRef"))
            values, key = data(reference), text(reference.get("key"))
            found[name] = text(values.get(key)) or None
            if key in values:
                sources.add((id(values), key))
        else:
            found[name] = _expanded(_REFERENCE, text(each.get("value")), found, used)
    return found, sources


def _expanded(
    reference: re.Pattern[str], word: str, variables: Mapping[str, str | None], used: set[str]
) -> str:
    """Adds to `used` each variable that it puts in."""

    def value(match: re.Match[str]) -> str:
        if not match.lastindex:
            return "$"
        known = variables.get(match[match.lastindex])
        if known is None or len(known) > _LONGEST_VALUE:
            return match[0]
        used.add(match[match.lastindex])
        return known

    return reference.sub(value, word, _MOST_REFERENCES)
