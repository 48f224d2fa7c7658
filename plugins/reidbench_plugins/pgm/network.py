"""PGM's network, which is AGW's with a memory of each modality's clusters, and the matching of those."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize
from torchvision.transforms import v2

from reidbench_plugins.agw.network import AgwNetwork
from reidbench_plugins.pgm import Pgm


class ClusterMemory(nn.Module):
    """One modality's clusters in this epoch. They describe people, so weights files leave them out."""

    centres: Tensor  # (clusters, width) unit vectors
    matches: Tensor  # (clusters,) the cluster of the other modality that each is matched to

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centres", torch.empty(0, 0), persistent=False)
        self.register_buffer("matches", torch.empty(0, dtype=torch.int64), persistent=False)

    def start(self, features: np.ndarray, labels: np.ndarray) -> None:
        """Begin an epoch with each cluster's mean feature as its centre."""
        sums = np.zeros((labels.max() + 1, features.shape[1]), features.dtype)
        np.add.at(sums, labels[labels >= 0], features[labels >= 0])
        self.centres = normalize(torch.from_numpy(sums)).to(self.centres.device)

    def loss(self, features: Tensor, labels: Tensor, centres_before: Tensor, settings: Pgm) -> Tensor:
        """Return the contrastive loss of unit features against the centres, and move the centres to them.

        The authors update centres in the backward pass. So a loss has its value from `centres_before`, those
        at the start of the step, but its gradient from the centres as the step's other losses left them.
        """
        with torch.autocast(features.device.type, enabled=False):
            scores = features @ self.centres.clone().T
            with torch.no_grad():
                correction = features @ centres_before.T - scores
                update = self._move_to_hardest if settings.hard_memory else self._move_to_each
                update(features, labels, settings.momentum)
            return cross_entropy((scores + correction) / settings.temperature, labels)

    def _move_to_each(self, features: Tensor, labels: Tensor, momentum: float) -> None:
        for feature, label in zip(features[:, None], labels[:, None], strict=True):
            self.centres[label] = normalize(feature.lerp(self.centres[label], momentum))

    def _move_to_hardest(self, features: Tensor, labels: Tensor, momentum: float) -> None:
        centres = self.centres[labels]
        similarities = (features * centres).sum(dim=1)
        hardest = torch.where(labels[:, None] == labels, similarities, torch.inf).argmin(dim=1)
        self.centres[labels] = normalize(features[hardest].lerp(centres, momentum))


class PgmNetwork(AgwNetwork):
    def __init__(self, settings: Pgm, pretrained: bool) -> None:
        super().__init__(settings, 0, pretrained)
        self.visible_memory, self.infrared_memory = ClusterMemory(), ClusterMemory()


def match_clusters(visible: ClusterMemory, infrared: ClusterMemory) -> None:
    """Give every cluster a match in the other modality, unless that has no clusters."""
    more, fewer = sorted((visible, infrared), key=lambda memory: -len(memory.centres))
    if len(fewer.centres):
        costs = (-more.centres @ fewer.centres.T).exp().cpu().numpy()
        for memory, matches in zip((more, fewer), progressive_matching(costs), strict=True):
            memory.matches = torch.from_numpy(matches).to(memory.centres.device)


def progressive_matching(costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's column and each column's row, for a matrix with at least as many rows as columns.

    The first round gives each column one row, at the least total cost. Each later round does the same for
    the rows that are left, so a column is matched by several rows but keeps its row of the first round.
    """
    columns_of_rows, rows_of_columns = np.full(len(costs), -1), np.full(costs.shape[1], -1)
    rows, columns = linear_sum_assignment(costs)
    columns_of_rows[rows], rows_of_columns[columns] = columns, rows
    while len(left := np.flatnonzero(columns_of_rows < 0)):
        rows, columns = linear_sum_assignment(costs[left])
        columns_of_rows[left[rows]] = columns
    return columns_of_rows, rows_of_columns


def jittered(images: Tensor, amount: float) -> Tensor:
    """Change each image's brightness, contrast, saturation and hue by up to `amount`."""
    if not (amount and len(images)):
        return images
    change = v2.ColorJitter(amount, amount, amount, amount)
    return torch.stack([change(image) for image in images])
