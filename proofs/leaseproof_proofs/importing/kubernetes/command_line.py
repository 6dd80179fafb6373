"""The words that a container's program is started with."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from leaseproof_proofs.importing.found import UnimportableError
from leaseproof_proofs.importing.kubernetes.resources import (
    Container,
    Resources,
    table,
    tables,
    text,
)

_REFERENCE = re.compile(r"\$\$|\$\((\w+)\)")
_SHELL_REFERENCE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_RUNS_A_SCRIPT = re.compile(r"-[a-z]*c[a-z]{0,3}")
_WORTH_SPLITTING = re.compile(r"leader|scheduler|controller-manager|--config", re.IGNORECASE)
# Variables can refer to each other, so without limits a few lines could fill the memory.
_LONGEST_VALUE, _MOST_REFERENCES = 1000, 100


class CommandLine(NamedTuple):
    words: list[str]
    """A reference to a variable whose value is not in the file is left as it is."""
    is_script: bool
    unreferenced: list[str]
    """The names of variables that the program can only be reading for itself."""

    def flags(self) -> Iterator[tuple[str, str | None, str]]:
        """Each flag, what follows its `=` if it has one, and the next word."""
        for word, following in zip(self.words, [*self.words[1:], ""], strict=False):
            if word.startswith("-"):
                flag, equals, value = word.partition("=")
                yield flag, value if equals else None, following


def command_line(container: Container, resources: Resources) -> CommandLine:
    variables = _variables(container, resources)
    parts = (container.spec.get(key) or [] for key in ("command", "args"))
    written = [text(x) for part in parts for x in (part if isinstance(part, list) else [part])]
    words: list[str] = []
    is_script = False
    for word in (_expanded(_REFERENCE, each, variables) for each in written):
        after_shell = any(map(_RUNS_A_SCRIPT.fullmatch, words[-2:]))
        if after_shell and not word.startswith("-"):
            words += _script(word, variables)
            is_script = True
        else:
            words.append(word)
    mentioned = set(re.findall(r"\w+", " ".join([*written, *map(text, variables.values())])))
    return CommandLine(words, is_script, [name for name in variables if name not in mentioned])


def _script(script: str, variables: Mapping[str, str | None]) -> list[str]:
    assigned = set(re.findall(r"\b(\w+)=", script))
    inherited = {name: value for name, value in variables.items() if name not in assigned}
    script = _expanded(_SHELL_REFERENCE, script, inherited)
    if not _WORTH_SPLITTING.search(script):
        return []
    # shlex would take a # inside a word for a comment too.
    plain = re.sub(r"(?m)(^|[ \t])#[^\"'\n]*$|^[ \t]*#.*$", "", script).replace("\\\n", "")
    lexer = shlex.shlex(plain, posix=True, punctuation_chars=";&|<>")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        # Flags that a script gathers in a string, as in FLAGS="--a --b", count too.
        return [re.sub(r"^\w+\+?=\(?(?=-)", "", x) for word in lexer for x in word.split()]
    except ValueError:
        raise UnimportableError("its shell script has a quote that does not end") from None


def _variables(container: Container, resources: Resources) -> dict[str, str | None]:
    """None for a value that is not in the file, or is in a Secret."""

    def data(reference: object) -> dict[object, object]:
        return table(
            table(resources.config_map(table(reference).get("name"), container)).get("data")
        )

    found: dict[str, str | None] = {}
    for source in tables(container.spec.get("envFrom")):
        if values := data(source.get("configMapRef")):
            found |= {text(source.get("prefix")) + text(k): text(v) for k, v in values.items()}
        else:  # it may replace any of those before it
            found = dict.fromkeys(found)
    for each in tables(container.spec.get("env")):
        name = text(each.get("name"))
        if "valueFrom" in each:
            reference = table(table(each["valueFrom"]).get("configMapKeyRef"))
            found[name] = text(data(reference).get(text(reference.get("key")))) or None
        else:
            found[name] = _expanded(_REFERENCE, text(each.get("value")), found)
    return found


def _expanded(reference: re.Pattern[str], word: str, variables: Mapping[str, str | None]) -> str:
    def value(match: re.Match[str]) -> str:
        if not match.lastindex:
            return "$"
        known = variables.get(match[match.lastindex])
        return match[0] if known is None or len(known) > _LONGEST_VALUE else known

    return reference.sub(value, word, _MOST_REFERENCES)
