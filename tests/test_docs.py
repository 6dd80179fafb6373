"""The manual says what the code does. `manual.py` says how its examples are marked."""

import re
import runpy
import subprocess

import pytest

import leaseproof
import leaseproof_model
from manual import PAGES, Reader, anchors, blocks, links, name_of, servers_needed
from support import ROOT, cli

REFERENCE = ROOT / "docs/reference"


@pytest.mark.parametrize("page", [p for p in PAGES if not servers_needed(p)], ids=name_of)
def test_each_example_does_what_the_page_shows(page, tmp_path):
    Reader(tmp_path).follow(page)


@pytest.mark.parametrize(
    "mistake",
    [
        "```console\n$ echo one\ntwo\n```",
        "```console\n$ false\n```",
        "```console\n$ true  # exits 1\n```",
        "```python\nraise ValueError\n```",
        "```python\nprint(1)\n```\n```text output\n2\n```",
        "```sh\ntrue\n```",
        "```sh not-run\ntrue\n```",
        "    indented code",
        "```text file=a\none\n```\n```diff file=a\n-two\n+three\n```",
    ],
)
def test_a_wrong_or_unmarked_example_is_caught(mistake, tmp_path):
    (page := tmp_path / "page.md").write_text(mistake + "\n")
    with pytest.raises(AssertionError, match=r"page\.md:\d"):
        Reader(tmp_path).follow(page)


def test_few_examples_are_exempt():
    every = [block for page in PAGES for block in blocks(page)]
    assert sum("not-run" in block.marks for block in every) <= len(every) // 10


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_each_link_leads_somewhere(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert {name_of(page) for page in others} <= {link.partition("#")[0] for link in links(readme)}


def test_the_code_cites_only_pages_that_exist():
    folders = ["impl", "model", "proofs", "examples", "benchmarks"]
    search = ["grep", "-rhoIE", r"docs/[A-Za-z/_-]+\.md", *folders]
    cited = subprocess.run(search, cwd=ROOT, capture_output=True, text=True).stdout.split()
    assert cited
    assert [path for path in cited if not (ROOT / path).exists()] == []


def test_the_reference_has_every_command_and_option():
    page = (REFERENCE / "commands.md").read_text()
    commands = re.findall(r"(?m)^ {2,4}([a-z]+) {2,}\S", cli("--help")[1])
    assert len(commands) > 20
    for command in commands:
        assert re.search(rf"`{command}[` ]", page), command
        for option in re.findall(r"(?m)^  (--[a-z-]+)", cli(command, "--help")[1]):
            assert re.search(rf"{option}\b", page), f"{command} {option}"


def test_the_api_page_is_current_and_complete():
    page = REFERENCE / "api.md"
    generated = runpy.run_path(ROOT / "docs/generate_api.py")["page"]()
    assert page.read_text() == generated, "run `python docs/generate_api.py`"
    for name in [*leaseproof.__all__, *leaseproof_model.__all__]:
        assert f"### `{name}`" in generated
