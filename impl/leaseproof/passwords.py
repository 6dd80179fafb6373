"""Keeps a store's password out of all output, wherever its URL was given by mistake.

A name or a path that holds one is refused, since it would be stored. Other text is redacted.
"""

import os
import re

_SCHEME = r"(?<=\w):[/\\]{1,2}"  # Path() leaves one slash
_STORE_SCHEME = r"\b(?:postgres|redis|valkey|etcd)[\w+]{0,20}:/{1,2}"
_USER = r"[^\s/:\[]{0,200}:(?!PASSWORD@)"  # that one is our own example
_KEY = r"(?:ssl|pg)?passw(?:or)?d"
_VALUE = r"(?:\\*'[^\n]*|(?:\\+.|\S)+)"  # repr() and JSON hide which quote ends a quoted one

# In each, the group is kept and the rest is the secret.
_CERTAIN = (
    # A password may hold anything, so go to the last @. But host:port and then prose is no login.
    rf"({_SCHEME}){_USER}(?:(?!\s|\d+[\s/,:]).*|\S*)(?=@)",
    rf"([?&;](?:{_KEY}|pass|pwd)=)[^\n]+",
    rf"((?:^|[\s'\"/]){_KEY}=\s*){_VALUE}",
    rf"(\b(?:host|hostaddr|dbname|user)\s*=.{{0,500}}?\s{_KEY}\s+=\s*){_VALUE}",
    rf"((?:^|['\"]){_KEY}\s+=\s*).+(?=\s(?:host|hostaddr|dbname|user)\s*=)",
)
_LIKELY = (
    rf"({_STORE_SCHEME}){_USER}(?!\d+\b)\S+",  # the host is missing, or was cut off
    r"(\b(?:redis|valkey)s?:/{1,2})[^\s/]+(?=@)",  # as redis-cli takes it
    r"((?:^|[\s'\"/=])[\w.-]{0,200}:)[^\s/]\S{0,200}(?=@[\w.-]+(?::\d+\b|/\w))",  # no scheme
)


def redacted(text: str) -> str:
    if "@" in text or "=" in text or ":/" in text:
        for pattern in (*_CERTAIN, *_LIKELY):
            text = re.sub(pattern, r"\1***", text, flags=re.IGNORECASE)
    return text


def has_password(text: str) -> bool:
    return ("@" in text or "=" in text) and any(
        re.search(pattern, text, re.IGNORECASE | re.DOTALL) for pattern in _CERTAIN
    )


def refuse_password[T: str | os.PathLike[str]](what: str, given: T) -> T:
    if has_password(os.fsdecode(given)):
        raise ValueError(f"{what} holds a password; was a store's URL given in its place?")
    return given
