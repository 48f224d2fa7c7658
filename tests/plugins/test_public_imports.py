"""Built-in plugins import only what is offered to anyone's."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import reidbench_plugins
from reidbench import methods

PUBLIC = [
    "reidbench",
    "reidbench.methods",
    "reidbench.training",
    "reidbench.training.backbones",
    "reidbench.training.losses",
]


def private_imports(source):
    allowed = {*PUBLIC, *(f"{module}.{name}" for module in PUBLIC for name in import_module(module).__all__)}
    imported = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported |= {f"{node.module}.{alias.name}" for alias in node.names}
    return {name for name in imported if name.partition(".")[0] == "reidbench"} - allowed


def test_built_in_plugins_import_only_public_names():
    files = list(Path(reidbench_plugins.__file__).parent.rglob("*.py"))
    assert files
    assert {file: found for file in files if (found := private_imports(file.read_bytes()))} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import reidbench.runs",
        "from reidbench.training import loop",
        "def late():\n    from reidbench.methods.network import Share",
    ],
)
def test_a_private_import_is_found(source):
    assert private_imports(source)


def test_every_helper_can_be_imported():
    assert all(hasattr(methods, name) for name in methods.__all__)


def test_loading_the_built_in_methods_imports_neither_torch_nor_numba():
    code = (
        "import sys; from importlib.metadata import entry_points\n"
        "points = entry_points(group='reidbench.methods')\n"
        "assert [point.load() for point in points if point.dist.name == 'reidbench']\n"
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("package", ["reidbench", "reidbench.methods"])
def test_type_checkers_see_each_lazy_name_as_exported(package):
    module = import_module(package)
    source = Path(module.__file__).read_text("utf-8")
    assert [name for name in module.__all__ if f"import {name} as {name}\n" not in source] == []
