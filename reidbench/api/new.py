"""`reidbench.new`."""

import keyword
import re
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from reidbench._util import registry
from reidbench._util.files import atomic_folder, user_path, write_file
from reidbench.errors import UserError

_IMPORTED_NAMES = ("EmbeddingMethod", "Image", "Sequence", "Annotated", "Interval")


def new(name: str, *, out: str | Path | None = None) -> Path:
    """Write an installable package that holds one working method and its test.

    Args:
        name: The method's name, in lower-case letters, digits and hyphens.
        out: A new folder. The default is `name`.

    Returns:
        The package's folder.

    Example:
        ```python
        folder = reidbench.new("my-method")
        ```
    """
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name) or len(name) > 60:
        raise UserError(
            f"'{name}' cannot name a package. Use up to 60 lower-case letters, digits and single hyphens, "
            "starting with a letter, such as my-method."
        )
    words = re.split("[-_]", name)
    module, class_name = "_".join(["reidbench", *words]), "".join(map(str.capitalize, words))
    if name in registry.registered("method") or find_spec(module):
        raise UserError(
            f"The method '{name}' or the module {module} is already installed. Choose another name."
        )
    if keyword.iskeyword(class_name) or class_name in _IMPORTED_NAMES:
        class_name += "Plugin"
    loader = PackageLoader("reidbench.api", "new_plugin")
    templates = Environment(loader=loader, undefined=StrictUndefined, keep_trailing_newline=True)
    files = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        "method.py": f"src/{module}/__init__.py",
        "descriptions.toml": f"src/{module}/descriptions.toml",
        "test.py": "tests/test_method.py",
    }
    folder = user_path(out or name)
    with atomic_folder(folder) as scratch:
        for source, path in files.items():
            template = templates.get_template(f"{source}.jinja")
            write_file(scratch / path, template.render(name=name, module=module, class_name=class_name))
    return folder
