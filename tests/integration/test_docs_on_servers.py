"""Runs the pages of the manual whose examples need a server."""

import re

import pytest

from manual import PAGES, Reader, name_of, servers_needed
from support import ROOT, cli

TUTORIAL = ROOT / "docs/guides/own-lock.md"


@pytest.fixture
def follow(start_server, tmp_path):
    def follow(page):
        urls = {f"{kind.upper()}_URL": start_server(kind).url for kind in servers_needed(page)}
        Reader(tmp_path, **urls).follow(page)

    return follow


@pytest.mark.parametrize(
    "page", [page for page in PAGES if servers_needed(page) and page != TUTORIAL], ids=name_of
)
def test_each_example_does_what_the_page_shows(page, follow):
    follow(page)


def test_the_tutorial_runs_is_short_and_needs_its_lemma(follow, tmp_path):
    follow(TUTORIAL)
    assert sum(len(path.read_text().splitlines()) for path in tmp_path.glob("*.py")) < 80

    model = tmp_path / "lock_model.py"
    model.write_text(re.sub(r"    @lemma\n.*\n.*\n", "", model.read_text()))
    assert "acquire keeps one_worker" in cli("prove", model)[1]
