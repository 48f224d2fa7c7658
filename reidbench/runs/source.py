"""Fingerprint a model's code, so that editing it, or any of its own imports, misses the cache."""

import ast
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from reidbench.hashing import digest

_CORE = Path(__file__).parents[1]
_CORE_THAT_SHAPES_RESULTS = (
    *("reidbench.training", "reidbench.learned", "reidbench.image"),
    *("reidbench.augmentation", "reidbench.detection"),
)


@cache  # by class: the code that runs is the code that was imported, whatever the file says later
def source_digest(cls: type) -> str | None:
    """None when the source does not settle the behaviour: a class made in a notebook or in a function."""
    sources: dict[str, str] = {}
    for base in cls.__mro__:
        module = sys.modules.get(base.__module__)
        if base.__module__.partition(".")[0] in sys.stdlib_module_names:
            continue
        file = Path(getattr(module, "__file__", None) or "")
        if "<locals>" in base.__qualname__ or file.suffix != ".py" or not file.is_file():
            return None
        name = module.__spec__.name if module and module.__spec__ else file.stem
        root = file.resolve().parents[name.count(".") + (file.name == "__init__.py")]
        for start in (name, "reidbench.image"):
            _collect(start, root, name.partition(".")[0], sources)
    return digest(cls.__qualname__, sources)


def _collect(name: str, root: Path, package: str, sources: dict[str, str]) -> None:
    file = None if name in sources else _file_of(name, root, package)
    if file is None:
        return
    tree = ast.parse(file.read_bytes())
    sources[name] = digest(ast.unparse(tree))  # comments and layout change no result
    for imported in _imports(tree, name if file.name == "__init__.py" else name.rpartition(".")[0]):
        _collect(imported, root, package, sources)


def _file_of(name: str, root: Path, package: str) -> Path | None:
    top = name.partition(".")[0]
    if top == "reidbench":
        root = _CORE.parent
        if not name.startswith(_CORE_THAT_SHAPES_RESULTS):
            return None
    elif top != package and root.name in ("site-packages", "dist-packages"):
        return None
    stem = root.joinpath(*name.split("."))
    return next(filter(Path.is_file, (stem / "__init__.py", stem.parent / f"{stem.name}.py")), None)


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".")) * bool(package):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
