"""Give the training images new labels before each epoch, as methods that learn without identities do."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn
from torch.nn.functional import normalize

from reidbench._util.progress import notice, progress
from reidbench.data.image import Modality
from reidbench.errors import UserError
from reidbench.training.batches import IdentityBatches
from reidbench.training.checkpoint import TrainingState, buffer_arrays, replace_buffers
from reidbench.training.embedding import embed_pixels
from reidbench.training.monitoring import Monitor, in_eval_mode
from reidbench.training.randomness import seeded
from reidbench.training.sampler import MODALITIES, numbered

if TYPE_CHECKING:
    from reidbench.methods.model import Context

_IMAGES_AT_ONCE = 256


class TrainingImages:
    """One modality's training images, as `NetworkMethod.relabel` is given them.

    Attributes:
        modality: `visible` or `infrared`.
        indices: Each image's position in the `train` that `fit` was given.
        cameras: Each image's camera, numbered from 0, or -1 if it is unknown.
        identities: Each image's identity, numbered from 0 over both modalities. It is -1 if the identity is
            unknown, or if the method's `needs` do not ask for identities.
    """

    def __init__(
        self, modality: Modality, batches: IdentityBatches, embed: Callable[[Modality, bool], np.ndarray]
    ) -> None:
        self.modality, self.indices = modality, batches.indices[modality]
        self.cameras, self.identities = batches.cameras[self.indices], batches.given_labels[self.indices]
        self._embed = embed

    def __len__(self) -> int:
        return len(self.indices)

    def features(self, flip: bool = False) -> np.ndarray:
        """Run the network, as it is now, on these images without augmentation.

        Args:
            flip: Average each image's unit vector with that of its mirror image.

        Returns:
            An (N, D) float32 array. Without `flip`, its rows are unit vectors.
        """
        return self._embed(self.modality, flip)


class Relabeller:
    """Calls a method's `relabel` every `steps_per_epoch` steps, and gives the labels to its batches.

    `true_identities` never reach the method. They only tell the user how good the new labels are.
    """

    def __init__(
        self,
        relabel: Callable[[TrainingImages, TrainingImages, int], Sequence[np.ndarray]],
        steps_per_epoch: int,
        network: nn.Module,
        batches: IdentityBatches,
        true_identities: Sequence[str | None],
        context: Context,
        channels_last: bool,
    ) -> None:
        self._relabel, self._steps_per_epoch = relabel, steps_per_epoch
        self._network, self._batches = network, batches
        self._true_identities = numbered(true_identities)
        self._context, self._channels_last = context, channels_last

    def start_epoch(self, state: TrainingState, monitor: Monitor, stage: str) -> int:
        """Start an epoch, or go on with one that was interrupted. Return the step at which it ends."""
        epoch, steps_done = divmod(state.step, self._steps_per_epoch)
        if not steps_done or state.labels is None:
            with seeded(self._context, f"{stage} labels of epoch {epoch}"), in_eval_mode(self._network):
                state.labels = self._new_labels(state.step)
            statistics = {modality: self._statistics(state.labels, modality) for modality in MODALITIES}
            notice(f"Epoch {epoch + 1}: {_in_words(statistics)}.")
            monitor.relabelled(
                {f"{side} {name}": value for side in MODALITIES for name, value in statistics[side].items()}
            )
        self._batches.set_labels(state.labels)
        return (epoch + 1) * self._steps_per_epoch

    def _new_labels(self, step: int) -> np.ndarray:
        sides = [TrainingImages(side, self._batches, self._embed) for side in MODALITIES]
        parameters = list(self._network.parameters())
        before = [(id(parameter), parameter.shape) for parameter in parameters]
        self._share_buffers()  # each process has BatchNorm statistics of its own
        with torch.no_grad():
            returned = self._relabel(sides[0], sides[1], step)
        if [(id(parameter), parameter.shape) for parameter in self._network.parameters()] != before:
            raise UserError(
                "relabel() replaced or resized a parameter, which the optimiser would not train. Keep a "
                "memory whose size changes in a buffer of the network."
            )
        labels = np.full(len(self._true_identities), -1)
        for images, new in zip(sides, _checked(returned, sides), strict=True):
            labels[images.indices] = new
        if labels.max() < 0:
            raise UserError(
                "Clustering left every image as an outlier, so there is nothing to train on. With "
                "pseudo_labels, a larger eps or a smaller min_samples gives more clusters."
            )
        self._share_buffers()
        return self._context.processes.from_first(labels)

    def _share_buffers(self) -> None:
        if (processes := self._context.processes).size > 1:
            replace_buffers(self._network, processes.from_first(buffer_arrays(self._network)))

    def _embed(self, modality: Modality, flip: bool) -> np.ndarray:
        def unit_vectors(visible: torch.Tensor, infrared: torch.Tensor) -> torch.Tensor:
            features = normalize(self._network(visible, infrared).float(), dim=-1)
            if not flip:
                return features
            mirrored = self._network(visible.flip(3), infrared.flip(3))
            return (features + normalize(mirrored.float(), dim=-1)) / 2

        context, processes = self._context, self._context.processes
        indices = np.array_split(self._batches.indices[modality], processes.size)[processes.rank].tolist()
        blocks = []
        with progress(f"Describing the {modality} training images", len(indices)) as advance:
            for start in range(0, len(indices), _IMAGES_AT_ONCE):
                pixels = self._batches.read(indices[start : start + _IMAGES_AT_ONCE])
                blocks.append(embed_pixels(unit_vectors, pixels, modality, context, self._channels_last))
                advance(len(pixels))
        all_blocks = [block for share in processes.from_all(blocks) for block in share]
        if not all_blocks:
            raise UserError(f"There are no {modality} images to train on.")
        return np.concatenate(all_blocks)

    def _statistics(self, all_labels: np.ndarray, modality: Modality) -> dict[str, float]:
        from sklearn.metrics import adjusted_rand_score

        indices = self._batches.indices[modality]
        labels, truth = all_labels[indices], self._true_identities[indices]
        statistics = {"clusters": len(set(labels[labels >= 0])), "outliers": int((labels < 0).sum())}
        if (truth < 0).all():
            return {**statistics}
        judged = (labels >= 0) & (truth >= 0)
        agreement = adjusted_rand_score(truth[judged], labels[judged]) if judged.any() else 0
        return {**statistics, "agreement": round(float(agreement), 4)}


def _checked(returned: Sequence[np.ndarray], sides: Sequence[TrainingImages]) -> list[np.ndarray]:
    is_pair = isinstance(returned, tuple | list) and len(returned) == len(sides)
    arrays = [torch.as_tensor(labels).cpu().numpy() for labels in returned] if is_pair else []
    shapes = [(len(images),) for images in sides]
    if [array.shape for array in arrays] != shapes or any(array.dtype.kind not in "iu" for array in arrays):
        raise UserError(
            f"relabel() must return two arrays of integers: a label for each of the {len(sides[0]):,} colour "
            f"images, and one for each of the {len(sides[1]):,} infrared images."
        )
    return arrays


def _in_words(statistics: Mapping[Modality, Mapping[str, float]]) -> str:
    parts = []
    for modality, values in statistics.items():
        part = f"{modality} images form {values['clusters']:,} clusters with {values['outliers']:,} outliers"
        parts.append(part + (f" (agreement {values['agreement']:.2f})" if "agreement" in values else ""))
    return "; ".join(parts)
