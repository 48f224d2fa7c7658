"""A stem, four residual blocks and a 256-d feature."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from reidbench.training import grey
from reidbench_plugins.streams import OneStream

_FEATURES = 256


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)]


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            *_convolution(inputs, outputs, 3, stride), nn.ReLU(True), *_convolution(outputs, outputs, 3, 1)
        )
        self.shortcut = nn.Sequential(*(_convolution(inputs, outputs, 1, stride) if stride > 1 else ()))

    def forward(self, x: Tensor) -> Tensor:
        return (self.main(x) + self.shortcut(x)).relu_()


def _shallow(channels: int, width: int) -> nn.Module:
    return nn.Sequential(
        *_convolution(channels, width, 7, 2), nn.MaxPool2d(3, 2, 1), nn.ReLU(), _Block(width, width, 1)
    )


class StreamNetwork(nn.Module):
    def __init__(self, settings: OneStream, identities: int) -> None:
        super().__init__()
        self.padded, self.cosine_scale = settings.stem_layout == "padded", settings.cosine_scale
        width, streams = settings.width, 2 if settings.stem_layout == "separate" else 1
        self.shallow = nn.ModuleList(_shallow(2 if self.padded else 1, width) for _ in range(streams))
        self.deep = nn.Sequential(*(_Block(width * scale, 2 * width * scale, 2) for scale in (1, 2, 4)))
        self.feature = nn.Sequential(
            nn.AdaptiveAvgPool2d((settings.stripes, 1)),
            nn.Flatten(),
            nn.Linear(8 * width * settings.stripes, _FEATURES, bias=False),
            nn.BatchNorm1d(_FEATURES),
        )
        self.classifier = nn.Linear(_FEATURES, identities, bias=not self.cosine_scale)

    def forward(self, visible: Tensor, infrared: Tensor) -> Tensor:
        inputs = [grey(visible) - 0.5, infrared - 0.5]
        if self.padded:
            inputs = [functional.pad(x, (0, 0, 0, 0, before, 1 - before)) for before, x in enumerate(inputs)]
        if len(self.shallow) == 1:
            inputs = [torch.cat(inputs).contiguous(memory_format=torch.channels_last)]
        maps = [stream(images) for stream, images in zip(self.shallow, inputs, strict=True) if len(images)]
        features = self.feature(self.deep(torch.cat(maps))).float()
        return functional.normalize(features) if self.cosine_scale else features

    def identity_scores(self, features: Tensor) -> Tensor:
        if not self.cosine_scale:
            return self.classifier(features)
        return self.cosine_scale * functional.linear(features, functional.normalize(self.classifier.weight))
