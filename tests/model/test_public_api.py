import ast
from pathlib import Path

import pytest

import leaseproof_model
from support import ROOT

MODELS = [
    *sorted(Path(leaseproof_model.__file__).with_name("protocols").rglob("*.py")),
    ROOT / "examples/fischer.py",
    ROOT / "examples/two_phase_commit.py",
]


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.name)
def test_a_built_in_model_uses_only_the_public_language(path):
    public = {f"leaseproof_model.{name}" for name in leaseproof_model.__all__}
    ours = {name for name in imported_names(path) if name.startswith(("leaseproof_model", "."))}
    assert {name for name in ours - public if "leaseproof_model.protocols." not in name} == set()
