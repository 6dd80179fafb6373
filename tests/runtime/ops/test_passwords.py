"""A password reaches no output, wherever its URL is given and however it is spelt."""

import argparse
import json
import logging
import os
import re
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

import leaseproof
from leaseproof.ops.cli.commands import COMMANDS
from leaseproof.ops.cli.parser import parser_of
from leaseproof.passwords import has_password, redacted
from leaseproof_proofs.audit import BadLogError, audit
from support import cli, timing_text

# Both ends of each password are marked. None of these is ever opened as a store.
URLS = [
    "redis://:OPEN-SESAME@127.0.0.1:1/0",
    "postgresql://me:OPEN%40SESAME@127.0.0.1/db?sslmode=require",
    "postgresql://me@corp:OPEN/@#? '\"<&:\\SESAME@127.0.0.1/db",
    "postgresql://me:1234/OPEN@SESAME@127.0.0.1/db",
    "postgresql://127.0.0.1/db?user=me&password=OPEN&SESAME",
    "jdbc:postgresql://127.0.0.1/db?PASSWORD=OPEN SESAME",
    "mystery+db://me:OPEN-SESAME@127.0.0.1",
    "rediss:/:OPEN-SESAME@127.0.0.1",
    "host=127.0.0.1 password=OPEN-SESAME dbname=db",
    "password='OPEN \\' SESAME' host=127.0.0.1",
    "host = 127.0.0.1 password = OPEN-SESAME",
    "redis://:OPEN-" + "x" * 90 + "-SESAME@127.0.0.1",
]
LESS_CERTAIN = ["redis://OPEN-SESAME@127.0.0.1", "redis://:OPEN-SESAME", "me:SESAME@127.0.0.1/db"]
STORE = "sqlite:///leases.db"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "leaseproof.toml").write_text(timing_text())


def leaks(*outputs):
    text = " ".join(map(str, [*outputs, *Path().rglob("*")])).lower()
    return bool(re.search(r"sesame|\bopen-|[:=]open", text))


@pytest.mark.parametrize("url", URLS + LESS_CERTAIN)
def test_each_spelling_is_redacted_however_it_is_quoted(url):
    for text in (url, repr(url), json.dumps(url), str(Path(url).absolute())):
        assert not leaks(redacted(f"cannot read {text}: no such file")), text
    assert has_password(url) == (url in URLS)


@pytest.mark.parametrize(
    "text",
    [
        "cannot use redis://db:6379/0: mail ops@example.org",
        "cannot use redis://db: mail ops@example.org",
        "etcd://[::1]:2379,two:2379",
        "postgresql://me@db:5432/app",
        "sqlite:///C:/me@home/leases.db",
        "SCHEME://USER:PASSWORD@HOST:PORT/DATABASE",
        "mail:ada@example.org",
        "queue://jobs:nightly",
        "reset-password=7",
        "password = 3",
        "image: app:1.2@sha256:12ab",
    ],
)
def test_other_text_is_kept(text):
    assert (redacted(text), has_password(text)) == (text, False)


def places(parser, words=()):
    """Every command line with one value left open, as None."""
    needed = [
        word
        for each in parser._actions
        if each.required and not each.choices
        for word in [*each.option_strings[:1], STORE if each.dest == "store" else "1"]
    ]
    yield [*words, *needed, "--no-such-option", None]
    for each in parser._actions:
        if isinstance(each, argparse._SubParsersAction):
            for name, inner in each.choices.items():
                yield from places(inner, [*words, name])
        elif each.option_strings and each.nargs != 0 and each.dest != "store":
            yield [*words, *needed, each.option_strings[-1], None]
        elif not each.option_strings:
            yield [*words, *needed, None]


def test_no_argument_of_any_command_repeats_or_keeps_one():
    every_place = [each for name in COMMANDS for each in places(parser_of(name), [name])]
    for number, place in enumerate([[None], ["--no-such-option", None], *every_place]):
        for url in (URLS[2], URLS[number % len(URLS)]):
            code, *outputs = cli(*[url if word is None else word for word in place])
            assert (code, leaks(*outputs)) == (2, False), (place, outputs)


@pytest.mark.parametrize("form", ["text", "json", "junit", "markdown", "github"])
def test_no_format_repeats_one_from_a_timing_file_or_a_doubtful_argument(form):
    for url in URLS + LESS_CERTAIN:
        quoted = json.dumps(url)
        lines = [f"{key} = {quoted}" for key in ("lease", "pace", "store")] + [f"{quoted} = 1"]
        Path("bad.toml").write_text("\n".join(["[heartbeat]", *lines]))
        for file in ("bad.toml", url):
            code, out, err = cli("check", file, "--format", form)
            assert (code, leaks(out, err)) == (2, False), (out, err)
            assert form != "json" or json.loads(out)["errors"]


def test_a_loop_keeps_its_command_whole_but_does_not_print_it():
    assert cli("loops", "add", "backup", "--", "pg_dump", URLS[1])[0] == 0
    assert leaseproof.read_loop(".leaseproof", "backup").command == ("pg_dump", URLS[1])
    assert not leaks(*cli("loops"), json.loads(cli("loops", "--format", "json")[1]))


@pytest.mark.parametrize("name", ["EVENTS", "PROFILE", "ROOT"])
def test_no_environment_variable_repeats_one(name):
    words = ["loops"] if name == "ROOT" else ["run", "--store", STORE, "--lease", "j", "--", "true"]
    command = [sys.executable, "-m", "leaseproof", *words]
    if name == "PROFILE":
        Path("leaseproof.toml").write_text(timing_text() + "\n[profiles.live]\n")
    env = os.environ | {f"LEASEPROOF_{name}": URLS[0]}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.stderr
    assert not leaks(done.stdout, done.stderr)


CALLS = [
    leaseproof.load_timing,
    leaseproof.log_events,
    leaseproof.resolve_heartbeat_timing,
    leaseproof.run_supervisor_beat,
    lambda url: leaseproof.connect(f"sqlite:///{url}", create=False),
    lambda url: leaseproof.connect("memory://").acquire(url, "me", 1000),
    lambda url: leaseproof.connect("memory://").acquire("job", "me", url),
    lambda url: leaseproof.load_timing(profile=url),
    lambda url: leaseproof.add_loop(url, "job"),
    lambda url: leaseproof.add_loop("root", url),
    lambda url: leaseproof.add_loop("root", "job", status=url),
    lambda url: leaseproof.loop_attendance("root", url),
    lambda url: leaseproof.run_supervisor_beat("root", holder=url),
    lambda url: leaseproof.run_supervisor_beat("root", lease_ms=url),
    lambda url: audit([url], None),
]


@pytest.mark.parametrize("call", CALLS)
def test_no_exception_repeats_one(call, monkeypatch):
    monkeypatch.setattr("leaseproof_proofs.audit.History", lambda *_: None)
    for url in URLS:
        with pytest.raises((ValueError, TypeError, leaseproof.StoreError, BadLogError)) as caught:
            call(url)
        error = caught.value
        assert not leaks(repr(error), vars(error), *traceback.format_exception(error)), url


def test_the_rest_of_a_password_is_not_taken_for_an_option():
    with pytest.raises(ValueError, match="%26") as caught:
        leaseproof.connect(URLS[4], lazy=True)
    assert not leaks(caught.value)


def test_the_log_does_not_repeat_one_from_a_failing_hook(caplog):
    def hook(_):
        raise OSError(URLS[0])

    timing = leaseproof.load_timing()
    with leaseproof.observe(hook), leaseproof.connect("memory://").hold("job", timing):
        logging.getLogger("leaseproof").warning("cannot use %s", URLS[0])
    assert "OSError: redis://***@127.0.0.1" in caplog.text
    assert not leaks(caplog.text)
