"""The three networks of Wu et al. (2017). They differ only in how the modalities enter."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from annotated_types import Ge, Gt, Interval

from reidbench import NetworkMethod
from reidbench.methods import Share

if TYPE_CHECKING:
    from torch import Tensor

    from reidbench.training import Batch
    from reidbench_plugins.streams.network import StreamNetwork


class OneStream(NetworkMethod):
    """One small residual network for both modalities, trained from scratch to name identities."""

    reusable = True
    metric = "euclidean"
    channels_last = True
    stem_layout: ClassVar[str] = "shared"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {},
        "paper": {
            "size": (224, 224),
            "width": 64,
            "stripes": 1,
            "invert": 0,
            "cosine_scale": None,
            "optimiser": "sgd",
            "learning_rate": 0.01,
            "weight_decay": 5e-4,
            "schedule": "steps",
            "warm_up": 0,
            "drops": (0.75,),
            "epochs": 80,
            "steps": None,
            "jitter": 0,
            "skip_dark": False,
        },
    }

    width: Annotated[int, Interval(ge=2, le=256)] = 32
    stripes: Annotated[int, Interval(ge=1, le=8)] = 4  # horizontal bands, each pooled separately
    cosine_scale: Annotated[float, Gt(0)] | None = 10  # of a cosine softmax; None is a plain softmax
    steps: Annotated[int, Ge(0)] | None = 2000
    identities_per_batch: Annotated[int, Interval(ge=2, le=1024)] = 32
    images_per_identity: Annotated[int, Interval(ge=1, le=64)] = 1
    weight_decay: Annotated[float, Ge(0)] = 0.3
    shift: Annotated[int, Interval(ge=0, le=64)] = 2
    jitter: Share = 0.4
    invert: Share = 0.5

    def network(self, identities: int, pretrained: bool) -> StreamNetwork:
        from reidbench_plugins.streams.network import StreamNetwork

        return StreamNetwork(self, identities)

    def losses(self, network: Any, batch: Batch) -> dict[str, Tensor]:
        from torch.nn.functional import cross_entropy

        scores = network.identity_scores(network(batch["visible"], batch["infrared"]))
        return {"identity": cross_entropy(scores, batch["labels"].repeat(2))}


class TwoStream(OneStream):
    """The one-stream network with a stem and first block for each modality."""

    reusable = True
    stem_layout: ClassVar[str] = "separate"


class ZeroPadding(OneStream):
    """Deep zero-padding: one network with two input channels, (grey, 0) or (0, infrared)."""

    reusable = True
    stem_layout: ClassVar[str] = "padded"
