"""A model's settings, which are the parameters of its `__init__`, and `--set`."""

import difflib
import enum
import inspect
import math
import re
import typing
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from leaseproof.errors import BadInputError
from leaseproof.timing.file import quantities
from leaseproof.timing.file.quantities import BadValueError, normal_key
from leaseproof_model import Assumed, Count, Duration, Model, ModelError, Rate
from leaseproof_model.semantics.layout import type_hints
from leaseproof_proofs.sources.spelling import duration_text, rate_text

_MOST_MEMBERS = 1000


class Setting(NamedTuple):
    name: str
    kind: Any
    default: Any
    is_assumed: bool = False

    def parsed(self, text: str) -> object:
        if self.kind == Duration:
            return quantities.assumed_duration_ms(text)
        if self.kind == Rate:
            return quantities.rate(text)
        if self.kind == Count:
            if (number := quantities.count(text)) > _MOST_MEMBERS:
                raise BadValueError(f"{number} is above the limit of {_MOST_MEMBERS}", "lower it")
            return number
        if self.kind is bool:
            return quantities.yes_or_no(text)
        if self.kind is int:
            if not re.fullmatch(r"-?[0-9]{1,18}", text):
                raise BadValueError(
                    f"{text!r:.80} is not a whole number", "a time needs the type Duration"
                )
            return int(text)
        if self.kind is str:
            return text
        choices = {normal_key(self.written(each)): each for each in choices_of(self.kind)}
        if not choices:
            repair = "give it the type Duration, Count, Rate, bool, int, str, an Enum or a Literal"
            raise BadValueError("a parameter of its type cannot be set", repair)
        if normal_key(text) not in choices:
            raise BadValueError(f"{text!r:.80} is not known", f"use one of {', '.join(choices)}")
        return choices[normal_key(text)]

    def written(self, value: Any) -> str:
        """As `--set` takes it."""
        if self.kind == Duration:
            return duration_text(value if value == math.inf else int(value))
        if self.kind == Rate:
            return rate_text(value)
        if isinstance(value, enum.Enum):
            return value.name.lower()
        return str(value).lower() if isinstance(value, bool) else str(value)


def choices_of(hint: Any) -> tuple[object, ...]:
    """The values of an `Enum` or a `Literal`, and none for another type."""
    if isinstance(hint, enum.EnumType):
        return tuple(hint)
    return typing.get_args(hint) if typing.get_origin(hint) is Literal else ()


def settings_of(kind: type[Model]) -> dict[str, Setting]:
    if kind.__init__ is object.__init__:
        return {}
    hints, found = type_hints(kind, "__init__", kind.__init__), {}
    for name, parameter in inspect.signature(kind).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ModelError(
                f"{parameter} cannot be set by name; list each setting", kind, "__init__"
            )
        hint = hints.get(name, type(parameter.default))
        if name.endswith("_ms") and hint in (int, float):
            hint = Duration
        read_as = Rate if hint is Fraction else Duration if hint == Assumed else hint
        is_assumed = hint == Assumed or read_as == Rate
        found[name] = setting = Setting(name, read_as, parameter.default, is_assumed)
        if setting.default is not parameter.empty and (wanted := _wanted_default(setting)):
            raise ModelError(f"the default of {name} must be {wanted}", kind, "__init__")
    return found


def _wanted_default(setting: Setting) -> str | None:
    value = setting.default
    if setting.kind == Duration:
        is_number = isinstance(value, int | float) and 0 <= value <= quantities.LONGEST_MS
        if value != math.inf and not (is_number and value == int(value)):
            return "a whole number of milliseconds, or math.inf"
    if setting.kind == Rate and not (isinstance(value, Fraction | int) and 0 <= 2 * value <= 1):
        return "a Fraction from 0 to 1/2"
    if setting.kind == Count and not (isinstance(value, int) and value > 0):
        return "a positive whole number"
    return None


def chosen_values(
    settings: Mapping[str, Setting], assignments: Sequence[str], is_earlier: bool = False
) -> dict[str, Any]:
    """An earlier version of a model need not have every setting that is assigned."""
    values = {name: setting.default for name, setting in settings.items()}
    # A value has its own unit, so `ttl=5s` sets `ttl_ms` too.
    names = {normal_key(name).removesuffix("_ms"): name for name in settings}
    names |= {normal_key(name): name for name in settings}
    for assignment in assignments:
        written, equals, text = assignment.partition("=")
        if not equals:
            raise BadInputError(f"--set {assignment!r:.80}: write it as NAME=VALUE")
        name = written if written in settings else names.get(normal_key(written))
        if name is None and is_earlier:
            continue
        if name is None:
            raise BadInputError(f"--set {written!r:.80}: {_unknown(written, settings)}")
        try:
            values[name] = settings[name].parsed(text.strip())
        except BadValueError as error:
            raise BadInputError(f"--set {name}: {error.problem}; {error.repair}") from None
    for name, value in values.items():
        if value is inspect.Parameter.empty:
            raise BadInputError(f"{name} has no default; give --set {name}=VALUE")
    return values


def _unknown(name: str, settings: Mapping[str, Setting]) -> str:
    if not settings:
        return "the model has no settings; they are the parameters of its __init__"
    close = difflib.get_close_matches(name, settings, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return f"the model has no such setting, only {', '.join(settings)}.{hint}"
