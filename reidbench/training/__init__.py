"""The training loop and its parts, which all learned plugins share. Importing this imports torch.

Loss functions are in `reidbench.training.losses`. Pretrained networks are in `reidbench.training.backbones`,
which is not imported here because timm takes another second to load.
"""

# ruff: noqa: E402 (the check must come before torch is imported)
from reidbench._util.installation import require_full

require_full("Training or running a built-in network")

from reidbench.training.batches import IdentityBatches
from reidbench.training.checkpoint import load_module_state, module_state
from reidbench.training.embedding import embed_images, network_cost
from reidbench.training.hardware import computing, inference, on_device, to_device
from reidbench.training.loop import Batch, Sampler, Update, train
from reidbench.training.monitoring import Report, Validation
from reidbench.training.optimisation import (
    Progress,
    constant,
    flat_then_linear,
    optimiser_for,
    warm_up_cosine,
    warm_up_steps,
)
from reidbench.training.prepared import Bank
from reidbench.training.processes import across_processes
from reidbench.training.randomness import seeded
from reidbench.training.relabelling import TrainingImages
from reidbench.training.sampler import IdentitySampler, ImageDataset
from reidbench.training.transforms import Augmentation, erased, grey, is_lit, shifted, stacked

__all__ = [
    "Augmentation",
    "Bank",
    "Batch",
    "IdentityBatches",
    "IdentitySampler",
    "ImageDataset",
    "Progress",
    "Report",
    "Sampler",
    "TrainingImages",
    "Update",
    "Validation",
    "across_processes",
    "computing",
    "constant",
    "embed_images",
    "erased",
    "flat_then_linear",
    "grey",
    "inference",
    "is_lit",
    "load_module_state",
    "module_state",
    "network_cost",
    "on_device",
    "optimiser_for",
    "seeded",
    "shifted",
    "stacked",
    "to_device",
    "train",
    "warm_up_cosine",
    "warm_up_steps",
]
