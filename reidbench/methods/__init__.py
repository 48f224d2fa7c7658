"""The plugin contract, and the helpers that plugins need beside the base classes in `reidbench`.

None of these names imports torch. `compiled` imports numba, and `resized` needs OpenCV.
Import those inside a function, or in a module that is imported late. That keeps `reidbench list` quick.

Example:
    ```python
    import numpy as np

    from reidbench import EmbeddingMethod
    from reidbench.methods import InputLength, thread_map


    class Thumbnail(EmbeddingMethod):
        size: tuple[InputLength, InputLength] = (64, 32)

        def embed(self, images):
            from reidbench.methods import resized

            return np.stack(thread_map(lambda image: resized(image.grey(), self.size).ravel(), images))
    ```
"""

# ruff: noqa: F401
import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # at run time, each name is imported when it is first used
    from reidbench._util.hashing import hashed_number
    from reidbench._util.progress import progress
    from reidbench._util.threads import thread_map
    from reidbench.data.image import Resample, is_small, pillow_resized, resized
    from reidbench.methods.export_network import ExportNetwork
    from reidbench.methods.model import Context, Model, Need
    from reidbench.methods.network import InputLength, Share
    from reidbench.methods.translator import load_translator
    from reidbench.methods.wrapping.external import CodeReference, ExternalNetwork
    from reidbench.methods.wrapping.method import WrappedNetwork
    from reidbench.scoring.jit import compiled

# The block above is the only list of the names, so it is read here.
(_BLOCK,) = (node for node in ast.parse(Path(__file__).read_bytes()).body if isinstance(node, ast.If))
_IMPORTS = [node for node in _BLOCK.body if isinstance(node, ast.ImportFrom)]
_HOMES = {alias.name: str(node.module) for node in _IMPORTS for alias in node.names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'reidbench.methods' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
