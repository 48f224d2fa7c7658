"""The one trainer that all learned plugins use, ours and others'. Importing it imports torch."""

from reidbench.training.hardware import computing, inference, on_device
from reidbench.training.loop import Batch, Sampler, Update, seeded, train
from reidbench.training.pixels import Bank, is_lit, resized, stacked
from reidbench.training.schedules import constant, flat_then_linear, warm_up_cosine, warm_up_steps
from reidbench.training.states import load_module_state, module_state

__all__ = [
    "Bank",
    "Batch",
    "Sampler",
    "Update",
    "computing",
    "constant",
    "flat_then_linear",
    "inference",
    "is_lit",
    "load_module_state",
    "module_state",
    "on_device",
    "resized",
    "seeded",
    "stacked",
    "train",
    "warm_up_cosine",
    "warm_up_steps",
]
