"""Reads the manual's pages, and runs their examples as a reader would.

A page runs from top to bottom, in an empty folder that has a copy of `examples/`.
The words after a block's opening fence say what to do with it:

    console            run each `$` command. It exits 0, or as its `# exits N` says. If it shows
                       output, it must print that; `...` stands for what is left out
    console exits=N    the same, for commands that all exit N
    python             run it as a script. It must print the `text output` block after it, if any
    toml               load it as a timing file; with `excerpt`, only parse it
    json, yaml         parse it
    diff file=NAME     apply it to that file
    ANY file=NAME      save it under that name, for later commands
    ANY needs=SERVER   the page needs that server, and runs in tests/integration
    ANY not-run="WHY"  leave it alone
    mermaid, text figure   not an example: a diagram or a formula
"""

import doctest
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml
from markdown_it import MarkdownIt

from leaseproof.timing.file.reader import read_profiles
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

# The tests already run in such an environment, and the packaging tests make a fresh one.
SET_UP = "python3 -m venv .venv && . .venv/bin/activate && pip install -q . && "


@dataclass
class Block:
    place: str
    language: str
    marks: dict[str, str]
    text: str


def name_of(page):
    return str(page.relative_to(ROOT))


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def blocks(page):
    for token in tokens(page):
        if token.type in ("fence", "code_block"):
            language, *marks = shlex.split(token.info) or [""]
            marks = dict(mark.partition("=")[::2] for mark in marks)
            yield Block(f"{page.name}:{token.map[0] + 1}", language, marks, token.content)


def servers_needed(page):
    return sorted({block.marks["needs"] for block in blocks(page) if "needs" in block.marks})


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    return [target for each in inline if (target := each.attrGet("href") or each.attrGet("src"))]


def anchors(page):
    """As GitHub makes them."""
    found = set()
    for opening, title in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(child.content for child in title.children)
            anchor = slug = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            for repeat in range(1, len(found) + 1):
                anchor = f"{slug}-{repeat}" if anchor in found else anchor
            found.add(anchor)
    return found


class Reader:
    """Follows one page in one folder."""

    def __init__(self, folder, **variables):
        self.folder = folder
        shutil.copytree(ROOT / "examples", folder / "examples")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
        self.environment |= variables | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "GIT_CONFIG_GLOBAL": os.devnull,
            **{f"GIT_{who}_NAME": "Reader" for who in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{who}_EMAIL": "reader@example.com" for who in ("AUTHOR", "COMMITTER")},
        }
        self.exports = []
        self.printed = None

    def follow(self, page):
        for block in blocks(page):
            if not block.marks.get("not-run"):
                self._take(block)

    def _take(self, block):
        path = self.folder / block.marks["file"] if "file" in block.marks else None
        match block.language:
            case "console":
                self._type(block)
            case "diff":
                _patch(path, block)
                return
            case "python" if not path:
                self.printed = self._run(block, [sys.executable, "-c", block.text], 0)
            case "text" if "output" in block.marks:
                _compare(block, block.text, self.printed)
            case "toml" if "excerpt" in block.marks:
                tomllib.loads(block.text)
            case "toml":
                read_profiles(Path(block.place), block.text.encode())
            case "json":
                json.loads(block.text)
            case "yaml":
                yaml.safe_load(block.text)
            case "mermaid":
                pass
            case _:
                assert path or "figure" in block.marks, f"{block.place}: nothing checks this block"
        if path:
            path.write_text(block.text)

    def _type(self, block):
        before, *sessions = re.split(r"(?m)^\$ ", block.text)
        assert not before, f"{block.place}: a console block starts with a command"
        for session in sessions:
            command, _, shown = session.removeprefix(SET_UP).partition("\n")
            stated = re.search(r"# exits (\d+)", command)
            code = int(stated[1] if stated else block.marks.get("exits", 0))
            script = "\n".join([*self.exports, command])
            printed = self._run(block, ["bash", "-o", "pipefail", "-c", script], code)
            if shown:
                _compare(block, shown, printed)
            if command.startswith("export "):
                self.exports.append(command)

    def _run(self, block, arguments, code):
        done = subprocess.run(
            arguments,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        assert done.returncode == code, (
            f"{block.place}: exit code {done.returncode} from\n{arguments[-1]}\n{done.stdout}"
        )
        return done.stdout


def _compare(block, shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(shown, printed, flags), (
        f"{block.place} shows\n{shown}\nbut this was printed:\n{printed}"
    )


def _patch(path, block):
    lines = block.text.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
    assert old in path.read_text(), f"{block.place}: the diff does not fit {path.name}"
    path.write_text(path.read_text().replace(old, new, 1))
