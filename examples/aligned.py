"""Three ideas built on AGW. From this folder: reidbench run --method aligned:Aligned --protocol multi-shot

Each works on Caj, Deen or Pmt too, from reidbench_plugins.agw, .deen and .pmt.
"""

from torch import nn
from torch.nn.functional import cosine_similarity

from reidbench_plugins.agw import Agw


class Aligned(Agw):
    """AGW with a loss that pulls a person's colour and infrared features together."""

    align: float = 1  # the weight of the loss; at 0, this is AGW

    def added_losses(self, network, features, batch):
        visible, infrared = features.by_modality(features.necked)
        return {"align": self.align * (1 - cosine_similarity(visible, infrared)).mean()}


class FineTuned(Aligned):
    """AGW as usual, and then a second stage with the alignment loss and a lower learning rate."""

    fine_tuning_steps: int = 100

    def training_stages(self):
        second = {"steps": self.fine_tuning_steps, "learning_rate": self.learning_rate / 10}
        return {"network": {"align": 0}, "fine-tuning": second}


class Projected(Agw):
    """AGW with one more layer after the pooling, which starts as the identity."""

    def network(self, identities, pretrained):
        network = super().network(identities, pretrained)
        network.after_pooling = nn.Linear(network.width, network.width, bias=False)
        nn.init.eye_(network.after_pooling.weight)
        return network
