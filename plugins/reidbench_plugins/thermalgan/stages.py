"""Train the U-Nets: G1 as a BicycleGAN, and G2 as a pix2pix. Loss terms of weight zero are skipped.

A batch whose `adversarial` is false skips the discriminators and the random-z branch, which cost the most.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from threading import Event

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from reidbench import Sample
from reidbench.methods import Context
from reidbench.training import Batch, Update, flat_then_linear, on_device, seeded, train
from reidbench.training.losses import binary_gan_loss, kl_divergence, least_squares_gan_loss, masked_l1_loss
from reidbench_plugins.thermalgan import networks
from reidbench_plugins.thermalgan.generators import R_RANGE, Generators
from reidbench_plugins.thermalgan.muon import Muon
from reidbench_plugins.thermalgan.pairs import Pairs, View, unit_colour
from reidbench_plugins.thermalgan.translators import UNetTranslator


class Stage(nn.Module):
    """One generator's training. A subclass provides the members that are declared here."""

    name: str
    discriminators: nn.Module
    sample: Callable[[np.random.Generator], Batch]
    generator_losses: Callable[[Batch], Batch]
    discriminator_losses: Callable[[Batch], Batch]

    def __init__(self, settings: UNetTranslator, generator: networks.UNet, pairs: Pairs, steps: int) -> None:
        super().__init__()
        self.settings, self.generator, self.pairs, self.steps = settings, generator, pairs, steps

    def is_adversarial(self, rng: np.random.Generator, l1_weight: float) -> Tensor:
        """Draw whether this step uses the discriminators. With no L1 term, every step must.

        As a scalar it stays on the CPU, where reading it does not wait for a GPU.
        """
        return torch.tensor(rng.random() < self.settings.adversarial_share or not l1_weight)

    def run(self, context: Context, before_step: Callable[[], object] = lambda: None) -> None:
        def sample(rng: np.random.Generator) -> Batch:
            before_step()
            return self.sample(rng)

        on_device(self, context, channels_last=True)
        name, steps, rate = self.name, self.steps, self.settings.learning_rate
        kernels = self.generator.inner_kernels()
        drawing = [p for key, p in self.named_parameters() if not key.startswith("discriminators")]
        adam = partial(torch.optim.Adam, lr=rate, betas=(0.5, 0.999), fused=True)
        optimiser = Muon(kernels, drawing, rate) if self.settings.optimiser == "muon" else adam(drawing)
        updates = [Update(optimiser, self.generator_losses)]
        if judging := list(self.discriminators.parameters()):
            updates.append(Update(adam(judging), self.discriminator_losses))
        train(self, updates, sample, steps=steps, context=context, schedule=flat_then_linear, stage=name)


class BicycleGanStage(Stage):
    """G1 with its encoder E and its discriminators.

    The `latent` loss is the paper's L1_thermal. `anchor` ties E's axes to real temperatures, which the
    paper's five terms never do.
    """

    name = "G1"

    def __init__(self, generators: Generators, pairs: Pairs) -> None:
        settings = generators.settings
        super().__init__(settings, generators.g1, pairs, settings.g1_steps)
        self.codes, self.latent, self.scale = generators.codes, generators.latent, generators.g1_range
        levels = pairs.summary["temperatures"] / self.scale
        self.mean = float(np.nanmean(levels[:, 0]).clip(-0.9, 0.9))
        self.spread = max(float(np.nanstd(levels)), 0.01)
        width, depth = settings.discriminator_width, generators.view.most_halvings - 1
        with seeded(settings.context, "G1's partners"):
            self.encoder = networks.Encoder(width, self.latent, min(settings.encoder_depth, depth))
            self.discriminators: nn.ModuleDict = nn.ModuleDict()
            for name in ("gan_vae", "gan"):
                if getattr(settings, f"{name}_weight"):
                    self.discriminators[name] = networks.TwoScaleDiscriminator(width, settings.half_size)
            networks.initialise(self.discriminators, settings.g1_start == "xavier")
        if settings.g1_steps and (bias := self.generator.last.bias) is not None:
            nn.init.constant_(bias, float(np.arctanh(self.mean)))

    def sample(self, rng: np.random.Generator) -> Batch:
        """An adversarial step takes a second set of pairs, for its `random_z` and its `other` real images."""
        settings, count = self.settings, self.settings.g1_batch
        adversarial = self.is_adversarial(rng, settings.l1_weight)
        noise = settings.temperature_noise if settings.latent == "temperatures" else 0
        drawn = self.pairs.draw(rng, 2 * count if adversarial else count, noise)
        targets = ((drawn.thermal if settings.one_step else drawn.segmentation) / self.scale).clamp(-1, 1)
        codes, present = self.codes(drawn.temperatures), np.isfinite(drawn.temperatures)
        if settings.latent == "noise":
            codes = rng.standard_normal((count, self.latent), np.float32)
            present = np.ones(codes.shape, bool)
        batch = {
            "adversarial": adversarial,
            "colour": unit_colour(drawn.colour[:count]),
            "target": targets[:count],
            "other": targets[-count:],
            "z": torch.from_numpy(codes[:count]),
            "random_z": torch.from_numpy(codes[-count:]),
            "present": torch.from_numpy(present[:count]),  # which classes the pairs show
            "random_present": torch.from_numpy(present[-count:]),
        }
        if settings.core_each:  # E's noise is drawn here, since G2's training reseeds torch meanwhile
            batch["epsilon"] = torch.from_numpy(rng.standard_normal((count, self.latent), np.float32))
        return batch

    def _standardised(self, image: Tensor) -> Tensor:
        return (image - self.mean) / self.spread

    def generator_losses(self, batch: Batch) -> Batch:
        settings, colour, target = self.settings, batch["colour"], batch["target"]
        losses, codes, adversarial = {}, {}, bool(batch["adversarial"])
        if settings.kl_weight:
            mean, log_variance = self.encoder(self._standardised(target))
            epsilon = batch["epsilon"] if "epsilon" in batch else torch.randn_like(mean)
            codes["gan_vae"] = mean + epsilon * (log_variance / 2).exp()
            losses["kl"] = kl_divergence(mean, log_variance)
            if settings.anchor_weight:
                losses["anchor"] = masked_l1_loss(mean, batch["z"], batch["present"])
        if not codes or (adversarial and (settings.gan_weight or settings.latent_weight)):
            codes["gan"] = batch["random_z"]
        both = self.generator(torch.cat([colour] * len(codes)), torch.cat(list(codes.values())))
        fakes = dict(zip(codes, both.chunk(len(codes)), strict=True))
        if settings.l1_weight:  # without an encoder this is pix2pix with noise
            losses["l1"] = functional.l1_loss(next(iter(fakes.values())), target)
        if settings.latent_weight and adversarial:
            # Freeze E if the KL branch trains it, or G and E could agree on a code that means nothing.
            frozen = self.encoder.state_dict() if settings.kl_weight else {}
            recovered, _ = functional_call(self.encoder, frozen, self._standardised(fakes["gan"]))
            losses["latent"] = masked_l1_loss(recovered, batch["random_z"], batch["random_present"])
        if adversarial:
            for name, discriminator in self.discriminators.items():
                losses[name] = least_squares_gan_loss(discriminator(self._standardised(fakes[name])), 1)
                batch[name] = fakes[name].detach()
        return {name: getattr(settings, f"{name}_weight") * loss for name, loss in losses.items()}

    def discriminator_losses(self, batch: Batch) -> Batch:
        if not batch["adversarial"]:
            return {}
        losses = {}
        for name, discriminator in self.discriminators.items():
            images = torch.cat([batch["target" if name == "gan_vae" else "other"], batch[name]])
            scores = discriminator(self._standardised(images))
            real, fake = zip(*(score.chunk(2) for score in scores), strict=True)
            losses[name] = least_squares_gan_loss(real, 1) + least_squares_gan_loss(fake, 0)
        return {f"discriminator {name}": loss for name, loss in losses.items()}


class Pix2pixStage(Stage):
    """G2 with its discriminator."""

    name = "G2"

    def __init__(self, generators: Generators, pairs: Pairs) -> None:
        settings = generators.settings
        super().__init__(settings, generators.g2, pairs, settings.g2_steps)
        self.input_of = generators.g2_input
        inputs, width = generators.view.channels + 2, settings.discriminator_width
        with seeded(settings.context, "G2's partner"):
            self.discriminators = networks.PatchDiscriminator(inputs, width, settings.half_size)
            networks.initialise(self.discriminators)

    def sample(self, rng: np.random.Generator) -> Batch:
        drawn = self.pairs.draw(rng, self.settings.g2_batch)
        batch = {
            "adversarial": self.is_adversarial(rng, self.settings.contrast_weight),
            "source": self.input_of(unit_colour(drawn.colour), drawn.segmentation),
            "target": ((drawn.thermal - drawn.segmentation) / R_RANGE).clamp(-1, 1),
        }
        if (background := self.settings.background_weight) < 1:  # each pixel's weight in the L1 term
            batch["emphasis"] = background + (1 - background) / 255 * drawn.objects
        return batch

    def _gan_loss(self, batch: Batch, contrast: Tensor, target: float) -> Tensor:
        joined = torch.cat([batch["source"], contrast], dim=1).contiguous(memory_format=torch.channels_last)
        return binary_gan_loss(self.discriminators(joined), target)

    def generator_losses(self, batch: Batch) -> Batch:
        fake = self.generator(batch["source"])
        batch["fake"] = fake.detach()
        if (emphasis := batch.get("emphasis")) is None:
            error = functional.l1_loss(fake, batch["target"])
        else:
            error = ((fake - batch["target"]).abs() * emphasis).sum() / emphasis.sum()
        losses = {"l1": self.settings.contrast_weight * error}
        return losses | {"gan": self._gan_loss(batch, fake, 1)} if batch["adversarial"] else losses

    def discriminator_losses(self, batch: Batch) -> Batch:
        if not batch["adversarial"]:
            return {}
        real, fake = self._gan_loss(batch, batch["target"], 1), self._gan_loss(batch, batch["fake"], 0)
        return {"discriminator": (real + fake) / 2}


def trained_unets(settings: UNetTranslator, samples: Sequence[Sample], size: tuple[int, int]) -> Generators:
    """Train G1 and G2 in turn or, with `core_each` on a CPU, at once. The weights are the same either way.

    A step of a small network is hundreds of operations, all too short to share out. Threads that share them
    mostly wait for each other, and far longer when other programs want the cores too.
    """
    pairs = Pairs(samples, View(size, settings.half_size, settings.edges), settings.flip, settings.zoom)
    generators = Generators(settings, pairs.summary | {"size": np.array(size)})
    stages: list[Stage] = [BicycleGanStage(generators, pairs)]
    if not settings.one_step:
        stages.append(Pix2pixStage(generators, pairs))
    context, threads = settings.context, torch.get_num_threads()
    core_each = settings.core_each and context.device == "cpu"
    with ExitStack() as restore:
        if core_each:
            torch.set_num_threads(1)
            restore.callback(torch.set_num_threads, threads)
        # Dropout draws from torch's one random generator, and callbacks do not expect threads.
        if core_each and len(stages) == 2 and threads > 1 and not (settings.dropout or context.callbacks):
            _run_at_once(stages[0], stages[1], context)
        else:
            for stage in stages:
                stage.run(context)
    return generators


def _run_at_once(first: Stage, second: Stage, context: Context) -> None:
    """`second` stays on the calling thread, which gets Ctrl-C. A failure of either stops both."""
    aside, abandoned = replace(context), Event()  # the copy shares the curves, and counts its own seconds
    context.curves |= {first.name: {}, second.name: {}}  # in this order, whichever ends first

    def stop_if_abandoned() -> None:
        if abandoned.is_set():
            raise CancelledError

    def run_first() -> None:
        torch.set_num_threads(1)  # OpenMP keeps a count for each thread
        first.run(aside, stop_if_abandoned)

    # Each stage restores the random generators as it found them, which may be as the other had seeded them.
    with seeded(context, "both stages"), ThreadPoolExecutor(1) as pool:
        try:
            running = pool.submit(run_first)
            second.run(context, lambda: running.done() and running.result())
            running.result()
        finally:
            abandoned.set()
    context.resumed_seconds = max(context.resumed_seconds, aside.resumed_seconds)
