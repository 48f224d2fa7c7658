"""Public names that are imported on first use, so that a command loads only the libraries that it needs."""

import ast
from pathlib import Path


def lazy_names(file: str) -> dict[str, str]:
    """Map each name that this file imports under `if TYPE_CHECKING` to its module.

    That block is a package's only list of its public names. It must spell each as `name as name`, or type
    checkers take it for private.
    """
    (block,) = (node for node in ast.parse(Path(file).read_bytes()).body if isinstance(node, ast.If))
    imports = [node for node in block.body if isinstance(node, ast.ImportFrom)]
    return {alias.name: str(node.module) for node in imports for alias in node.names}
