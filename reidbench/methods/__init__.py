"""The plugin contract, and the helpers that plugins need beside the base classes in `reidbench`.

None of these names imports torch. `compiled` imports numba, and `resized` needs OpenCV.
Import those inside a function, or in a module that is imported late. That keeps `reidbench list` quick.

Example:
    ```python
    import numpy as np

    from reidbench import EmbeddingMethod as EmbeddingMethod
    from reidbench.methods import InputLength as InputLength
    from reidbench.methods import thread_map as thread_map


    class Thumbnail(EmbeddingMethod):
        size: tuple[InputLength, InputLength] = (64, 32)

        def embed(self, images):
            from reidbench.methods import resized

            return np.stack(thread_map(lambda image: resized(image.grey(), self.size).ravel(), images))
    ```
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from reidbench._util.exports import lazy_names

if TYPE_CHECKING:  # at run time, each name is imported when it is first used
    from reidbench._util.hashing import hashed_number as hashed_number
    from reidbench._util.progress import progress as progress
    from reidbench._util.threads import thread_map as thread_map
    from reidbench.data.image import Resample as Resample
    from reidbench.data.image import is_small as is_small
    from reidbench.data.image import pillow_resized as pillow_resized
    from reidbench.data.image import resized as resized
    from reidbench.methods.export_network import ExportNetwork as ExportNetwork
    from reidbench.methods.model import Context as Context
    from reidbench.methods.model import Model as Model
    from reidbench.methods.model import Need as Need
    from reidbench.methods.network import InputLength as InputLength
    from reidbench.methods.network import Share as Share
    from reidbench.methods.translator import load_translator as load_translator
    from reidbench.methods.wrapping.external import CodeReference as CodeReference
    from reidbench.methods.wrapping.external import ExternalNetwork as ExternalNetwork
    from reidbench.methods.wrapping.method import WrappedNetwork as WrappedNetwork
    from reidbench.scoring.jit import compiled as compiled

_HOMES = lazy_names(__file__)
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'reidbench.methods' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
