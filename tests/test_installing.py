"""Both installs, from wheels built from sdists, outside the checkout and with no network."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from leaseproof.ops.cli.commands import CHECKER, COMMANDS
from leaseproof.version import VERSION
from support import ROOT

PROJECTS = {"runtime": ROOT / "impl", "whole": ROOT}
STORE = ["--store", "sqlite:///leases.db"]
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "LEASEPROOF"))}


def python(*words, cwd=None):
    done = subprocess.run([sys.executable, *words], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    def build(project):
        folder = tmp_path_factory.mktemp("dist")
        python("-m", "hatchling", "build", "-t", "sdist", "-d", folder, cwd=project)
        shutil.unpack_archive(*folder.glob("*.tar.gz"), folder / "source")
        (source,) = (folder / "source").iterdir()
        python("-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=source)
        return next(folder.glob("*.whl"))

    return {name: build(project) for name, project in PROJECTS.items()}


def needs(distribution, extras=()):
    """By name, all that pip would install with it."""
    found = {}
    for each in map(Requirement, distribution.requires or ()):
        if not each.marker or any(each.marker.evaluate({"extra": x}) for x in ("", *extras)):
            needed = metadata.distribution(each.name)
            found |= {canonicalize_name(each.name): needed} | needs(needed, each.extras)
    return found


class Install:
    """A new virtual environment. It has only the libraries that its wheels ask for."""

    def __init__(self, folder):
        self.folder = folder
        venv.create(folder / "venv", symlinks=True)
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "venv"}))

    def add(self, wheel, *extras):
        pip = ["-m", "pip", "--isolated", "--python", self.folder / "venv"]
        python(*pip, "install", "--no-index", "--no-deps", "--no-compile", wheel)
        (self.own,) = metadata.distributions(name="leaseproof", path=[str(self.site)])
        self.libraries = needs(self.own, extras)
        for library in self.libraries.values():
            for top in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
                if not (self.site / top).exists():
                    (self.site / top).symlink_to(library.locate_file(top))

    def __call__(self, *words):
        command = [self.folder / "venv/bin/leaseproof", *words]
        done = subprocess.run(
            command, cwd=self.folder, env=ENVIRONMENT, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr


def test_the_runtime_alone_is_small_and_runs_each_of_its_commands(wheels, tmp_path):
    leaseproof = Install(tmp_path)
    leaseproof.add(wheels["runtime"])
    installed = [leaseproof.own, *leaseproof.libraries.values()]
    files = [Path(file.locate()) for each in installed for file in each.files]
    assert sum(file.stat().st_size for file in files) < 30e6
    assert not {"z3-solver", "numba", "numpy", "hypothesis"} & leaseproof.libraries.keys()

    assert leaseproof("--version") == (0, f"leaseproof {VERSION}\n")
    under_a_lease = ["run", *STORE, "--lease", "job", "--", "printenv", "LEASEPROOF_TOKEN"]
    story = [
        (["doctor", *STORE, "--duration", "10ms"], 0, "nothing failed"),
        (["init"], 0, "wrote leaseproof.toml"),
        (["prepare", *STORE], 0, "ready"),
        (under_a_lease, 0, "1\n"),
        (["status", *STORE], 0, "no lease is taken"),
        (["break", *STORE, "--lease", "job", "--token", "1"], 1, "nothing was changed"),
        (["loops", "add", "a", "--", "true"], 0, "added a"),
        (["supervise", "--max", "1"], 0, "1 ticked"),
    ]
    assert {words[0] for words, *_ in story} == {
        name for name, command in COMMANDS.items() if command.package != CHECKER
    }
    for words, expected, says in story:
        code, text = leaseproof(*words)
        assert (code, says in text) == (expected, True), text

    assert re.search(r"check\* .* run  .*\* needs the checker", leaseproof("--help")[1], re.S)
    code, text = leaseproof("status", "--store", f"redis+unix://{tmp_path}/none")
    assert (code, "[redis]" in text) == (2, True)


@pytest.mark.parametrize("extra", ["postgres", "redis"])
def test_an_extra_brings_its_driver(wheels, tmp_path, extra):
    install = Install(tmp_path)
    install.add(wheels["runtime"], extra)
    program = f"import leaseproof; leaseproof.connect('{extra}://localhost', lazy=True)"
    subprocess.run([tmp_path / "venv/bin/python", "-I", "-c", program], check=True)


def test_either_install_replaces_the_other(wheels, tmp_path):
    leaseproof = Install(tmp_path)
    leaseproof.add(wheels["runtime"])
    assert leaseproof("init")[0] == 0
    leaseproof.add(wheels["whole"])
    code, text = leaseproof("check")
    assert (code, "proved" in text) == (0, True), text
    program = "from leaseproof.ops.cli.parser import *; [parser_of(name) for name in COMMANDS]"
    subprocess.run([tmp_path / "venv/bin/python", "-I", "-c", program], check=True)

    leaseproof.add(wheels["runtime"])
    (leaseproof.site / "leaseproof_proofs/cli").mkdir(parents=True, exist_ok=True)  # a leftover
    assert leaseproof("prepare", *STORE) == (0, "ready\n")
    code, text = leaseproof("check")
    assert (code, "pip install ." in text, "Traceback" in text) == (2, True, False)


def test_the_wheels_hold_every_file_of_their_packages(wheels):
    for name, folders in {"runtime": ["impl"], "whole": ["impl", "model", "proofs"]}.items():
        sources = {
            file.relative_to(ROOT / folder).as_posix()
            for folder in folders
            for file in (ROOT / folder).glob("leaseproof*/**/*")
            if file.is_file() and "__pycache__" not in file.parts
        }
        with zipfile.ZipFile(wheels[name]) as wheel:
            assert {each for each in wheel.namelist() if ".dist-info/" not in each} == sources


def pyproject(name):
    return tomllib.loads((PROJECTS[name] / "pyproject.toml").read_text())


def test_the_two_projects_agree():
    runtime, whole = pyproject("runtime")["project"], pyproject("whole")["project"]
    assert set(runtime["dependencies"]) <= set(whole["dependencies"])
    del whole["optional-dependencies"]["dev"]
    for key in ("name", "requires-python", "optional-dependencies", "scripts"):
        assert runtime[key] == whole[key]


@pytest.mark.parametrize("name", PROJECTS)
def test_each_lower_bound_is_the_release_that_is_tested(name):
    pins = re.findall(r"^(\S+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.M)
    tested = {canonicalize_name(library): version for library, version in pins}
    project, build = pyproject(name)["project"], pyproject(name)["build-system"]
    extras = project["optional-dependencies"]
    lines = [*build["requires"], *project["dependencies"], *extras["postgres"], *extras["redis"]]
    for each in map(Requirement, lines):
        assert f">={tested[canonicalize_name(each.name)]}" in map(str, each.specifier), each


@pytest.fixture
def clone(tmp_path):
    """Runs a copy of ./test, with a python3 that has this version and makes a dummy .venv."""
    shutil.copy(ROOT / "test", tmp_path)
    (tmp_path / "bin").mkdir()

    def run(version):
        (tmp_path / "bin/python3").write_text(f"""#!/bin/sh
            case $1 in
              --version) echo Python {version} ;;
              -c) {sys.executable} -c "import sys; sys.version_info = 3, {version[2:]}; $2" ;;
              -m) echo made; mkdir -p .venv/bin; cd .venv/bin; cp "$0" python
                  echo ": $PWD/python" > pip; echo 'echo tested' > pytest; chmod +x * ;;
            esac""")
        (tmp_path / "bin/python3").chmod(0o755)
        env = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
        done = subprocess.run([tmp_path / "test"], env=env, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return run


def test_the_test_script_says_that_python_is_too_old(clone):
    code, text = clone("3.14")
    assert (code, "needs Python 3.15 or later, and python3 is Python 3.14" in text) == (2, True)


@pytest.mark.parametrize(
    ("program", "content"), [("python", "exit 1"), ("pip", ": /moved/.venv/bin/python")]
)
def test_the_test_script_remakes_only_a_stale_venv(clone, tmp_path, program, content):
    assert [clone("3.15"), clone("3.15")] == [(0, "made\ntested\n"), (0, "tested\n")]
    (tmp_path / ".venv/bin" / program).write_text(content)
    assert clone("3.15") == (0, "made\ntested\n")
