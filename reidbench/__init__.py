"""Benchmark cross-modality person re-identification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from reidbench._util.exports import lazy_names

if TYPE_CHECKING:  # at run time, each name is imported when it is first used
    from reidbench.api.augment import augment as augment
    from reidbench.api.augment import augment_study as augment_study
    from reidbench.api.cache import cache as cache
    from reidbench.api.cache import clear_cache as clear_cache
    from reidbench.api.cache import prune_cache as prune_cache
    from reidbench.api.check import check as check
    from reidbench.api.compare import compare as compare
    from reidbench.api.datasets import check_data as check_data
    from reidbench.api.datasets import fetch_data as fetch_data
    from reidbench.api.datasets import simulate_data as simulate_data
    from reidbench.api.import_data import import_data as import_data
    from reidbench.api.import_data import review_data as review_data
    from reidbench.api.leaderboard import leaderboard as leaderboard
    from reidbench.api.new import new as new
    from reidbench.api.prepare_search import calibrate_search as calibrate_search
    from reidbench.api.prepare_search import choose_method as choose_method
    from reidbench.api.pytorch import evaluate as evaluate
    from reidbench.api.pytorch import read_checkpoint as read_checkpoint
    from reidbench.api.pytorch import torch_dataset as torch_dataset
    from reidbench.api.run import run as run
    from reidbench.api.score import score as score
    from reidbench.api.search import search as search
    from reidbench.api.suite import reproduce as reproduce
    from reidbench.api.suite import suite as suite
    from reidbench.api.table import table as table
    from reidbench.api.train import train as train
    from reidbench.api.trained_model import LoadedModel as LoadedModel
    from reidbench.api.trained_model import export as export
    from reidbench.api.trained_model import load as load
    from reidbench.api.translate import translate as translate
    from reidbench.api.translation_bench import translation_bench as translation_bench
    from reidbench.api.translation_bench import translation_sheet as translation_sheet
    from reidbench.data.image import Image as Image
    from reidbench.data.samples import Sample as Sample
    from reidbench.errors import UserError as UserError
    from reidbench.methods.method import EmbeddingMethod as EmbeddingMethod
    from reidbench.methods.method import Method as Method
    from reidbench.methods.model import State as State
    from reidbench.methods.network import NetworkMethod as NetworkMethod
    from reidbench.methods.translator import Translator as Translator
    from reidbench.scoring.clustering import pseudo_labels as pseudo_labels
    from reidbench.scoring.scores import Scores as Scores

_HOMES = lazy_names(__file__)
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
