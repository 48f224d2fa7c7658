"""ThermalGAN's networks: the generators, the patch discriminators and the encoder."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

Norm = Callable[[int], nn.Module]
_SLOPE = 0.2


def _down(inputs: int, outputs: int, stride: int = 2, bias: bool = False) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 4, stride, 1, bias=bias)


class UNet(nn.Module):
    """pix2pix's generator. With `latent` > 0 it is BicycleGAN's: z joins every step on the way down.

    Each level has twice the channels of the last, up to `growth` times `width`.
    """

    def __init__(
        self,
        inputs: int,
        width: int,
        depth: int,
        norm: Norm = nn.BatchNorm2d,
        latent: int = 0,
        dropout: float = 0,
        growth: int = 8,
    ) -> None:
        super().__init__()
        widths = [width * min(2**level, growth) for level in range(depth)]
        self.downs, self.ups = nn.ModuleList(), nn.ModuleList()
        for level, (before, after) in enumerate(pairwise([inputs, *widths])):
            plain = level in (0, depth - 1)
            down = _down(before + latent, after)
            self.downs.append(down if plain else nn.Sequential(down, norm(after)))
        for step, (before, after) in enumerate(pairwise(widths[::-1])):
            convolution = nn.ConvTranspose2d(before * (2 if step else 1), after, 4, 2, 1, bias=False)
            up = nn.Sequential(convolution, norm(after))
            if dropout > 0 and 1 <= step < depth - 4:
                up.append(nn.Dropout(dropout))
            self.ups.append(up)
        self.last = nn.ConvTranspose2d(2 * width, 1, 4, 2, 1)

    def inner_kernels(self) -> list[nn.Parameter]:
        """The weights of all convolutions but the last, which has one output."""
        inner = [*self.downs.parameters(), *self.ups.parameters()]
        return [weights for weights in inner if weights.ndim == 4]

    def forward(self, x: Tensor, z: Tensor | None = None) -> Tensor:
        skips = []
        for level, down in enumerate(self.downs):
            x = functional.leaky_relu(x, _SLOPE) if level else x
            if z is not None:
                tiled = z.to(x.dtype)[:, None, None].expand(-1, *x.shape[2:], -1)
                # Joining along the last axis keeps the channels-last memory layout.
                x = torch.cat([x.permute(0, 2, 3, 1), tiled], dim=3).permute(0, 3, 1, 2)
            x = down(x)
            skips.append(x)
        x = skips.pop()
        for up in self.ups:
            x = torch.cat([skips.pop(), up(x.relu())], dim=1)
        # 16 bits would round temperatures to steps as large as the contrasts that tell people apart.
        with torch.autocast(x.device.type, enabled=False):
            return self.last(x.relu().float()).tanh()


def _block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class SceneDecoder(nn.Module):
    """G1 for scenes. Patch features say what is there, and the colour image gives the outlines.

    The image has 8 × 8 pixels for each patch, and the three maps that it returns have 4 × 4. They are each
    class's logits; the background's temperature less its mean over the frame; and each class's warmth, which
    is that mean for the background, and the temperature above the background for the others.
    """

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.patches = nn.Sequential(nn.Dropout2d(0.2), _block(features, 64, kernel=1), _block(64, 64))
        self.split = nn.Sequential(nn.Conv2d(64, 4 * 24, 1), nn.PixelShuffle(2))
        self.to_half, self.to_quarter = _block(3, 12, stride=2), _block(12, 16, stride=2)
        self.at_quarter, self.at_half = _block(24 + 16, 32), _block(32 + 12, 16)
        self.logits, self.temperatures = nn.Conv2d(16, classes, 1), nn.Conv2d(64, 1 + classes, 1)

    def forward(self, features: Tensor, colour: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        enlarged = partial(functional.interpolate, mode="bilinear")
        patches, half = self.patches(features.float()), self.to_half(colour / 63.75 - 1.6)
        quarter = self.at_quarter(torch.cat([self.split(patches), self.to_quarter(half)], dim=1))
        logits = self.logits(self.at_half(torch.cat([enlarged(quarter, scale_factor=2), half], dim=1)))
        with torch.autocast(colour.device.type, enabled=False):
            coarse = self.temperatures(patches.float())
            smooth = functional.avg_pool2d(coarse, 3, 1, 1, count_include_pad=False)
            temperatures = enlarged(smooth, scale_factor=4)
        return logits.float(), temperatures[:, :1], temperatures[:, 1:]


class PatchDiscriminator(nn.Sequential):
    """For images of `half_size` its first layer keeps their size, so that it judges the same patches."""

    def __init__(self, inputs: int, width: int, half_size: bool, norm: Norm = nn.BatchNorm2d) -> None:
        first = nn.Conv2d(inputs, width, 3, padding=1) if half_size else _down(inputs, width, bias=True)
        layers: list[nn.Module] = [first, nn.LeakyReLU(_SLOPE)]
        for before, stride in ((width, 2), (2 * width, 2), (4 * width, 1)):
            layers += [_down(before, 2 * before, stride), norm(2 * before), nn.LeakyReLU(_SLOPE)]
        super().__init__(*layers, _down(8 * width, 1, stride=1, bias=True))


class TwoScaleDiscriminator(nn.Module):
    """A patch discriminator, and another of half its width that sees the image at half size."""

    def __init__(self, width: int, half_size: bool) -> None:
        super().__init__()
        self.fine = PatchDiscriminator(1, width, half_size, nn.InstanceNorm2d)
        self.coarse = PatchDiscriminator(1, width // 2, half_size, nn.InstanceNorm2d)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.fine(x), self.coarse(functional.avg_pool2d(x, 2))


class _EncoderBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            *(nn.LeakyReLU(_SLOPE), nn.Conv2d(inputs, inputs, 3, padding=1)),
            *(nn.LeakyReLU(_SLOPE), nn.Conv2d(inputs, outputs, 3, padding=1)),
            nn.AvgPool2d(2),
        )
        self.shortcut = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(inputs, outputs, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x) + self.shortcut(x)


class Encoder(nn.Module):
    """Gives z's mean and log-variance. It has no norm layers, which would discard absolute temperature."""

    def __init__(self, width: int, latent: int, depth: int) -> None:
        super().__init__()
        widths = [width * min(level + 1, 4) for level in range(depth + 1)]
        blocks = [_EncoderBlock(before, after) for before, after in pairwise(widths)]
        self.body = nn.Sequential(_down(1, width, bias=True), *blocks, nn.LeakyReLU(_SLOPE))
        self.heads = nn.Linear(widths[-1], 2 * latent)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.heads(self.body(x).mean((2, 3))).float().chunk(2, dim=1)


def initialise(network: nn.Module, xavier: bool = False) -> None:
    """Initialise the weights as pix2pix does or, with `xavier`, as BicycleGAN does."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.BatchNorm2d):
            nn.init.normal_(layer.weight, float(isinstance(layer, nn.BatchNorm2d)), 0.02)
            if xavier and not isinstance(layer, nn.BatchNorm2d):
                nn.init.xavier_normal_(layer.weight, gain=0.02)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
