"""Reads YAML or JSON that nobody has vetted into plain values, within limits."""

import json
import re
import sys
from pathlib import Path
from typing import NamedTuple

import yaml

from leaseproof_proofs.sources.importing.found import UnimportableError

LARGEST_MIB = 16
DEEPEST = 100
MOST_VALUES = 1_000_000
"""With each alias counted as all that it stands for."""

RENDER = "render it first, as with `helm template`, `kustomize build` or `envsubst`"
_PLACEHOLDER = re.compile(r"\{\{|\{%|\$\{|<%")
_NO_BREAK_SPACE = re.compile(r"^[ -]*+(?:\w++:)?\u00a0", re.MULTILINE)
_Base = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Base):  # type: ignore[misc, valid-type]
    """A date, or a value with a tag of its own such as `!vault`, is read as its tag alone."""

    def construct_document(self, node: yaml.Node) -> object:
        """Of two files that have run together, the second would replace the first's keys."""
        seen: set[str] = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise UnimportableError(
                        f"line {key.start_mark.line + 1} repeats a top-level key; if two files "
                        "have run together, give each as a FILE of its own"
                    )
                seen.add(key.value)
        return super().construct_document(node)


for _tag in (None, "tag:yaml.org,2002:timestamp"):
    _Loader.add_constructor(_tag, lambda loader, node: f"<{node.tag}>")
_Loader.add_constructor("tag:yaml.org,2002:value", _Loader.construct_yaml_str)


def is_template(text: str) -> bool:
    return bool(_PLACEHOLDER.search(text))


class Input(NamedTuple):
    documents: list[object]
    has_placeholder: bool


def read(file: str) -> Input:
    """`-` is standard input."""
    text = _read_text(file)
    if not (parsed := parse(text)):
        raise UnimportableError("it is empty")
    return Input(parsed, is_template(text))


def _read_text(file: str) -> str:
    most = LARGEST_MIB * 2**20
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
            content = stream.read(most + 1)
    except OSError as error:
        raise UnimportableError(f"it cannot be read: {error.strerror}") from None
    if len(content) > most:
        raise UnimportableError(
            f"it is over the limit of {LARGEST_MIB} MiB; give the workloads only"
        )
    try:
        return content.decode(json.detect_encoding(content))  # YAML has JSON's encodings
    except UnicodeDecodeError:
        raise UnimportableError("it is not Unicode text; save it as UTF-8") from None


def parse(text: str) -> list[object]:
    """The documents that are not empty."""
    if space := _NO_BREAK_SPACE.search(text):  # it would turn a key or a flag into other text
        line = text.count("\n", 0, space.end()) + 1
        raise UnimportableError(f"line {line} has a no-break space (U+00A0); type a plain one")
    try:
        _require_modest(text)
        return [each for each in yaml.load_all(text, _Loader) if each is not None]
    except RecursionError:
        raise UnimportableError("its aliases are nested too deeply") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
        # The library's message quotes the file, and a bad `!!int` or `!!bool` is no YAMLError.
        raise UnimportableError(_fault(text, error)) from None


def _fault(text: str, error: Exception) -> str:
    mark = getattr(error, "problem_mark", None)
    lines = text.splitlines()
    templated = [number for number, line in enumerate(lines, 1) if is_template(line)]
    at = mark.line + 1 if mark else 0
    # A placeholder far from the fault may be a mere string, as in an alerting rule.
    if near := [number for number in templated if at - 3 <= number <= at + 1]:
        return f"it is an unrendered template (line {near[0]}); {RENDER}"
    if text.lstrip().startswith("```"):
        return "it is not YAML; remove the ``` lines around it"
    if 0 < at <= len(lines) and lines[at - 1].lstrip(" ").startswith("\t"):
        return f"line {at} is indented with a tab, which YAML does not allow; use spaces"
    place = f" (line {at}, column {mark.column + 1})" if mark else ""
    hint = f"; if it is a template, {RENDER}" if templated else ""
    return f"it is not valid YAML or JSON{place}{hint}"


def _require_modest(text: str) -> None:
    """Measured on the parser's events, before anything is built or expanded."""
    total = 0
    unfinished: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, total))
            sizes[event.anchor] = MOST_VALUES  # an alias inside its own anchor never ends
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unfinished.pop()
            sizes[anchor] = total - before
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 100
            total += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, 1)
        if len(unfinished) > DEEPEST:
            raise UnimportableError(f"it is nested deeper than the limit of {DEEPEST} levels")
        if total > MOST_VALUES:
            raise UnimportableError(
                f"with its aliases expanded, it has more than the limit of {MOST_VALUES:,} values"
            )
