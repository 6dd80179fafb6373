"""Tells which names of flags, keys and variables look like a leader-election timing."""

import re

BY_HAND = "write its [kubernetes] section yourself"
_NAME = re.compile(r"[\w.-]{1,100}")
_SURE = re.compile(
    r"renewdeadline|releaseleaderelection"
    r"|(leader|election).*(leaseduration|retryperiod|releaseoncancel)"
    r"|leaderelect.*(duration|deadline|period|timeout)"
)
_POSSIBLE = re.compile(r"(?<!node)(?<!re)leaseduration|renewdeadline|retryperiod|releaseoncancel")
_ELECTION = re.compile(r"leader[-_.]?elect", re.IGNORECASE)


def letters(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())


def shown(name: str) -> str:
    """Whatever follows the name may be a value, and so a secret."""
    return match[0] if (match := _NAME.match(name)) else "a name"


def is_surely_a_timing(name: str) -> bool:
    return bool(_SURE.search(letters(shown(name))))


def may_be_a_timing(name: str) -> bool:
    """It would be one in a program that elects a leader."""
    return is_surely_a_timing(name) or bool(_POSSIBLE.search(letters(shown(name))))


def timing_in(text: str, *, elects: bool = False) -> str | None:
    """The first name of a timing, outside lines that are comments."""
    if not re.search("lea|renew|retry", text, re.IGNORECASE):
        return None
    text = re.sub(r"(?m)^[ \t]*#.*", "", text)
    is_timing = may_be_a_timing if elects or _ELECTION.search(text) else is_surely_a_timing
    return next(filter(is_timing, _NAME.findall(text)), None)
