"""Small network methods that use the trainer's hooks."""

import os
import signal

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from reidbench import NetworkMethod
from reidbench.training import across_processes
from reidbench.training.clock import Clock
from reidbench.training.losses import weighted_triplet_loss


class Network(nn.Module):
    """Written as research code is: with `.view`, a layer that is never used, and a frozen BatchNorm."""

    def __init__(self, identities):
        super().__init__()
        self.stems = nn.ModuleList(nn.Conv2d(channels, 4, 4, 4) for channels in (3, 1))
        self.norm, self.unused = nn.BatchNorm2d(4), nn.Conv3d(1, 1, 1)
        self.embedding, self.classifier = nn.Linear(256, 8), nn.Linear(8, identities)

    def train(self, mode=True):
        super().train(mode)
        self.norm.eval()
        return self

    def forward(self, visible, infrared):
        stems = zip(self.stems, (visible, infrared), strict=True)
        maps = [stem(x.to(stem.weight.dtype)) for stem, x in stems if len(x)]
        return self.embedding(torch.cat([self.norm(x).view(len(x), -1) for x in maps]).tanh())


class Triplets(NetworkMethod):
    size: tuple[int, int] = (32, 32)
    epochs: float | None = None
    steps: int | None = 12
    identities_per_batch: int = 4
    optimiser: str = "nesterov"  # unlike Adam, it shows a gradient of the wrong size
    learning_rate: float = 0.05

    def network(self, identities, pretrained):
        return Network(identities)

    def losses(self, network, batch):
        labels, features = batch["labels"].repeat(2), network(batch["visible"], batch["infrared"])
        return {
            "identity": cross_entropy(network.classifier(features), labels),
            "triplet": weighted_triplet_loss(features, labels),
        }


class TwoBranches(Triplets):
    """Also enters the network in its own way, for two blocks of rows and a scalar. It can kill itself."""

    reusable = True

    def network(self, identities, pretrained):
        return Network(identities).double()  # so that rounding cannot hide a small fault

    def losses(self, network, batch):
        if kill_at := os.environ.get("KILL_AT_STEP"):
            Clock.checkpoint_due = lambda clock: batch["step"] % 5 == 4
            if batch["step"] == int(kill_at) and self.context.processes.rank == 1:
                os.kill(os.getpid(), signal.SIGKILL)

        def branches(visible, infrared):
            features = network(visible, infrared)
            return torch.cat([features, features.sin()]), features.square().mean()

        features, size = across_processes(branches, batch["visible"].repeat(2, 1, 1, 1), batch["infrared"])
        added = {"branches": weighted_triplet_loss(features, batch["labels"].repeat(6)), "size": size}
        return super().losses(network, batch) | added


class Undivided(Triplets):
    def losses(self, network, batch):
        return {"size": network.stems[0](batch["visible"]).square().mean()}


class Clusters(Triplets):
    """Learns without identities. Its memory has another size in each epoch, and it can press Ctrl-C."""

    needs = ()
    steps: int | None = 9

    def network(self, identities, pretrained):
        network = Network(1).double()
        network.register_buffer("centres", torch.empty(0), persistent=False)
        network.register_buffer("sizes", torch.empty(0))
        return network

    def steps_in_epoch(self, batches):
        return 3

    def relabel(self, network, visible, infrared, progress):
        """The largest of the first few features names the cluster. Every fifth colour image is an outlier."""
        count = 2 + progress.epoch
        features = [images.features(flip=True)[:, :count] for images in (visible, infrared)]
        labels = [(rows - rows.mean(axis=0)).argmax(axis=1) for rows in features]
        labels[0][::5], labels[1] = -1, labels[1] + count
        network.centres = torch.randn(2 * count, 8, dtype=torch.float64, device=network.centres.device)
        network.sizes = torch.tensor(labels[1], device=network.centres.device).bincount()
        return labels

    def losses(self, network, batch):
        if str(int(batch["step"])) == os.environ.get("CTRL_C_AT_STEP") and self.context.processes.rank == 0:
            signal.raise_signal(signal.SIGINT)
        features = network(batch["visible"], batch["infrared"])
        labels = torch.cat([batch["visible_labels"], batch["infrared_labels"]])
        loss = cross_entropy(features @ network.centres.clone().T, labels)
        network.centres.index_add_(0, labels, features.detach() / 10)
        return {"clusters": loss}
