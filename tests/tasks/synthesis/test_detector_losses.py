import numpy as np
import pytest
import torch

from reidbench.tasks.synthesis.detection.detector import Detector, fcos_losses, positive_points


@pytest.mark.parametrize(("side", "counts"), [(64, (6, 0, 20)), (40, (3, 1)), (32, (0, 0))])
def test_losses_and_gradients_are_torchvisions(side, counts):
    detector = Detector(pretrained=False, width=8)
    detector.prepare()
    network, rng = detector._network.train(), np.random.default_rng(0)
    corners = [rng.uniform(0, side - 4, (count, 2)) for count in counts]
    boxes = [np.hstack([low, low + rng.uniform(2, 24, low.shape)]).clip(0, side) for low in corners]
    images = torch.from_numpy(rng.random((len(counts), 3, side, side), np.float32))
    targets = [{"boxes": torch.tensor(box).float(), "labels": torch.zeros(len(box)).long()} for box in boxes]
    ours = fcos_losses(network, {"images": images} | positive_points(boxes, side))
    theirs = network(list(images), targets)
    torch.testing.assert_close(ours, theirs)
    gradients = [
        torch.autograd.grad(sum(losses.values()), list(network.parameters())) for losses in (ours, theirs)
    ]
    torch.testing.assert_close(*gradients)
