"""Give the training images new labels before each epoch, as methods that learn without identities do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
        self._embed = embed
        self.modality, self.indices = modality, batches.indices[modality]
        self.cameras, self.identities = batches.cameras[self.indices], batches.given_labels[self.indices]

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


@dataclass
class Relabeller:
    """Calls a method's `relabel` every `steps_per_epoch` steps, and gives the labels to its batches."""

    relabel: Callable[[TrainingImages, TrainingImages, int], Sequence[np.ndarray]]
    steps_per_epoch: int
    network: nn.Module
    batches: IdentityBatches
    true_identities: Sequence[str | None]  # only to judge the labels for the user, and never for the method
    context: Context
    channels_last: bool

    def start_epoch(self, state: TrainingState, monitor: Monitor, stage: str) -> int:
        """Start an epoch, or go on with one that was interrupted. Return the step at which it ends."""
        epoch, steps_done = divmod(state.step, self.steps_per_epoch)
        if not steps_done or state.labels is None:
            with seeded(self.context, f"{stage} labels of epoch {epoch}"), in_eval_mode(self.network):
                state.labels = self._new_labels(state.step)
            self._report(state.labels, epoch, monitor)
        self.batches.set_labels(state.labels)
        return (epoch + 1) * self.steps_per_epoch

    def _new_labels(self, step: int) -> np.ndarray:
        visible, infrared = (TrainingImages(side, self.batches, self._embed) for side in MODALITIES)
        parameters = list(self.network.parameters())  # held, so that their ids cannot be used again
        before = [(id(parameter), parameter.shape) for parameter in parameters]
        self._share_buffers()  # each process has BatchNorm statistics of its own
        with torch.no_grad():
            returned = self.relabel(visible, infrared, step)
        if [(id(parameter), parameter.shape) for parameter in self.network.parameters()] != before:
            raise UserError(
                "relabel() replaced or resized a parameter, which the optimiser would not train. Keep a "
                "memory whose size changes in a buffer of the network."
            )
        is_pair = isinstance(returned, tuple | list) and len(returned) == 2
        arrays = [torch.as_tensor(labels).cpu().numpy() for labels in returned] if is_pair else []
        shapes = [array.shape for array in arrays if array.dtype.kind in "iu"]
        if shapes != [visible.indices.shape, infrared.indices.shape]:
            raise UserError(
                f"relabel() must return two arrays of integers: a label for each of the {len(visible):,} "
                f"colour images, and one for each of the {len(infrared):,} infrared images."
            )
        labels = np.full(len(self.true_identities), -1)
        labels[visible.indices], labels[infrared.indices] = arrays
        if labels.max() < 0:
            raise UserError(
                "Clustering left every image as an outlier, so there is nothing to train on. With "
                "pseudo_labels, a larger eps or a smaller min_samples gives more clusters."
            )
        self._share_buffers()
        return self.context.processes.from_first(labels)

    def _share_buffers(self) -> None:
        if (processes := self.context.processes).size > 1:
            replace_buffers(self.network, processes.from_first(buffer_arrays(self.network)))

    def _embed(self, modality: Modality, flip: bool) -> np.ndarray:
        if not len(self.batches.indices[modality]):
            raise UserError(f"There are no {modality} images to train on.")

        def unit_vectors(visible: torch.Tensor, infrared: torch.Tensor) -> torch.Tensor:
            features = normalize(self.network(visible, infrared).float(), dim=-1)
            if not flip:
                return features
            mirrored = self.network(visible.flip(3), infrared.flip(3))
            return (features + normalize(mirrored.float(), dim=-1)) / 2

        processes, blocks = self.context.processes, []
        indices = np.array_split(self.batches.indices[modality], processes.size)[processes.rank].tolist()
        with progress(f"Describing the {modality} training images", len(indices)) as advance:
            for start in range(0, len(indices), _IMAGES_AT_ONCE):
                pixels = self.batches.read(indices[start : start + _IMAGES_AT_ONCE])
                blocks.append(embed_pixels(unit_vectors, pixels, modality, self.context, self.channels_last))
                advance(len(pixels))
        return np.concatenate([block for share in processes.from_all(blocks) for block in share])

    def _report(self, all_labels: np.ndarray, epoch: int, monitor: Monitor) -> None:
        from sklearn.metrics import adjusted_rand_score

        statistics: dict[str, float] = {}
        summaries, identities = [], numbered(self.true_identities)
        for modality, indices in self.batches.indices.items():
            labels, truth = all_labels[indices], identities[indices]
            clusters, outliers = len(set(labels[labels >= 0])), int((labels < 0).sum())
            statistics |= {f"{modality} clusters": clusters, f"{modality} outliers": outliers}
            summaries.append(f"{modality} images form {clusters:,} clusters with {outliers:,} outliers")
            if (truth >= 0).any():
                judged = (labels >= 0) & (truth >= 0)
                agreement = adjusted_rand_score(truth[judged], labels[judged]) if judged.any() else 0
                statistics[f"{modality} agreement"] = agreement = round(float(agreement), 4)
                summaries[-1] += f" (agreement {agreement:.2f})"
        notice(f"Epoch {epoch + 1}: {'; '.join(summaries)}.")
        monitor.relabelled(statistics)
