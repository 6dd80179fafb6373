"""Splits the script of an `sh -c` into words."""

import re
import shlex

from leaseproof_proofs.sources.importing.found import UnimportableError

_DOUBLE_QUOTED = r'"(?:\\.|\$\([^()]{0,1000}\)|[^"\\])*+"'
# A # starts a comment only where a word would start, so each word is taken whole.
_TOKEN = re.compile(
    rf"""\\\n|\n|#[^\n]*|(?:\\.|'[^']*'|{_DOUBLE_QUOTED}|[^\s;&|'"\\])++""", re.DOTALL
)


def without_comments(script: str) -> str:
    return _TOKEN.sub(lambda token: "" if token[0].startswith("#") else token[0], script)


def words(script: str) -> list[str]:
    """Of a script that has no comments."""
    _require_no_stranded_flag(script)
    lexer = shlex.shlex(script.replace("\\\n", ""), posix=True, punctuation_chars=";&|<>")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        # Flags that a script gathers in a string, as in FLAGS="--a --b", count too.
        return [re.sub(r"^\w+\+?=\(?(?=-)", "", x) for word in lexer for x in word.split()]
    except ValueError:
        raise UnimportableError("its shell script has a quote that does not end") from None


def _require_no_stranded_flag(script: str) -> None:
    """A comment among continued lines ends the command, and the flags after it are never passed."""
    first, in_array = "", False
    for token in _TOKEN.findall(script):
        in_array = (in_array or "=(" in token) and not token.endswith(")")
        if token == "\n" and not in_array:
            first = ""
        elif token != "\\\n":
            first = first or token
        if first.startswith("-") and token.startswith("--leader"):
            raise UnimportableError(
                "its shell script has leader-election flags after the end of the command; look "
                "for a comment or a missing \\ among its lines"
            )
