"""Benchmark cross-modality person re-identification."""

# ruff: noqa: F401
import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

# These are the public names. Editors and type checkers follow the imports. At run time each name is imported
# only when it is first used, so that a command pays only for the libraries that it needs.
if TYPE_CHECKING:
    from reidbench.api.augment import augment, augment_study
    from reidbench.api.cache import cache, clear_cache, prune_cache
    from reidbench.api.check import check
    from reidbench.api.compare import compare
    from reidbench.api.datasets import check_data, fetch_data, simulate_data
    from reidbench.api.import_data import import_data, review_data
    from reidbench.api.leaderboard import leaderboard
    from reidbench.api.new import new
    from reidbench.api.prepare_search import calibrate_search, choose_method
    from reidbench.api.pytorch import evaluate, read_checkpoint, torch_dataset
    from reidbench.api.run import run
    from reidbench.api.score import score
    from reidbench.api.search import search
    from reidbench.api.suite import reproduce, suite
    from reidbench.api.table import table
    from reidbench.api.train import train
    from reidbench.api.trained_model import LoadedModel, export, load
    from reidbench.api.translate import translate
    from reidbench.api.translation_bench import translation_bench, translation_sheet
    from reidbench.data.image import Image
    from reidbench.data.samples import Sample
    from reidbench.errors import UserError
    from reidbench.methods.method import EmbeddingMethod, Method
    from reidbench.methods.model import State
    from reidbench.methods.network import NetworkMethod
    from reidbench.methods.translator import Translator
    from reidbench.scoring.clustering import pseudo_labels
    from reidbench.scoring.scores import Scores

# The block above is the only list of the names, so it is read here.
(_BLOCK,) = (node for node in ast.parse(Path(__file__).read_bytes()).body if isinstance(node, ast.If))
_IMPORTS = [node for node in _BLOCK.body if isinstance(node, ast.ImportFrom)]
_HOMES = {alias.name: str(node.module) for node in _IMPORTS for alias in node.names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'reidbench' has no attribute {name!r}")
    try:
        return getattr(import_module(_HOMES[name]), name)
    except ModuleNotFoundError as error:
        from reidbench._util.installation import missing_library

        raise missing_library(error) or error from None


def __dir__() -> list[str]:
    return __all__
