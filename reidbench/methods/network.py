"""The base for methods that train an embedding network. Torch is imported only on first use."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Gt, Interval

from reidbench._util.progress import status
from reidbench.data.image import Image, Resample
from reidbench.data.samples import Sample, true_identities
from reidbench.errors import Undefined, UserError
from reidbench.methods.export_network import ExportNetwork
from reidbench.methods.method import EmbeddingMethod
from reidbench.methods.model import Need, State
from reidbench.methods.parts import gets_identities

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer

    from reidbench.methods.validation import ValidationSet
    from reidbench.training import (
        Augmentation,
        Batch,
        IdentityBatches,
        IdentitySampler,
        Progress,
        TrainingImages,
        Validation,
    )

InputLength = Annotated[int, Interval(ge=32, le=1024)]
"""The type of a parameter that is a network input's height or width: 32 to 1,024 pixels."""
Share = Annotated[float, Interval(ge=0, le=1)]
"""The type of a parameter that runs from 0 to 1."""

# These decide which images there are, so they are read once, before the first stage.
_SAME_IN_ALL_STAGES = ("size", "resize_filter", "skip_dark", "vae", "vae_steps", "hold_out")


class NetworkMethod(EmbeddingMethod):
    """A method that trains an embedding network. A subclass defines `network` and `losses`.

    Sampling, augmentation, schedules, mixed precision, checkpoints and saving come with this class, and its
    fields are their parameters. The other methods below have defaults, which a subclass may replace.
    To learn without identities, set `needs = ()` and define `relabel`.

    Attributes:
        channels_last: Keep weights and batches in the memory layout in which convolutions are fastest. Set it
            if the network never calls `.view` on its feature maps.

    Example:
        ```python
        class Small(NetworkMethod):
            def network(self, identities, pretrained):
                return Network(identities)

            def losses(self, network, batch):
                scores = network.classifier(network(batch["visible"], batch["infrared"]))
                return {"identity": cross_entropy(scores, batch["labels"].repeat(2))}
        ```
    """

    needs: ClassVar[tuple[Need, ...]] = ("identities",)
    after_training: ClassVar[tuple[str, ...]] = ("test_flip",)
    channels_last: ClassVar[bool] = False

    size: tuple[InputLength, InputLength] = (128, 64)  # height and width
    resize_filter: Resample | None = None  # one of Pillow's filters; None resizes with OpenCV
    epochs: Annotated[float, Ge(0)] | None = 40  # passes over the larger modality
    steps: Annotated[int, Ge(0)] | None = 1000  # training ends after `epochs` or `steps`, if sooner
    whole_epochs: bool = False  # epochs have a whole number of steps, and the rate changes only between them
    identities_per_batch: Annotated[int, Interval(ge=2, le=1024)] = 16
    images_per_identity: Annotated[int, Interval(ge=1, le=64)] = 2  # of each modality
    replacement: bool = False  # draw a person's images with replacement
    optimiser: Literal["adamw", "adam", "sgd", "nesterov"] = "adamw"
    learning_rate: Annotated[float, Gt(0)] = 2e-3
    backbone_rate: Annotated[float, Ge(0)] = 1  # times learning_rate, for modules named backbone*
    weight_decay: Annotated[float, Ge(0)] = 0.05
    schedule: Literal["cosine", "steps", "constant"] = "cosine"
    warm_up: Share = 0.1
    drops: tuple[Share, ...] = (0.25, 0.625)  # where the `steps` schedule falls tenfold
    shift: Annotated[int, Interval(ge=0, le=64)] = 4  # pad by this, and crop at random
    shift_fill: Literal["edge", "black"] = "edge"
    flip: bool = True
    jitter: Share = 0.2  # of brightness and contrast
    invert: Share = 0  # the share of colour images to negate, since lightness does not predict heat
    erasing: Share = 0  # the share of images in which a random box is erased
    skip_dark: bool = True  # leave almost black colour images out of training
    vae: Share = 0  # the share of training images that a VAE interpolates between two of one person
    vae_steps: Annotated[int, Ge(1)] = 1000  # for each modality's VAE
    validate_every: Annotated[float, Gt(0)] | None = None  # epochs
    hold_out: Share = 0  # the share of training identities to validate on, if there is no val split
    keep: Literal["last", "best"] = "last"  # the weights of the last step, or of the best validation mAP
    test_flip: bool = False  # average the embeddings of an image and its mirror image

    def network(self, identities: int, pretrained: bool) -> nn.Module:
        """Build the network.

        Args:
            identities: How many training identities there are, for a classifier. It is 0 if none are given.
            pretrained: False when stored weights are about to be loaded, so that nothing need be downloaded.

        Returns:
            A module, called as `module(visible, infrared)` with (N, 3, H, W) and (M, 1, H, W) batches from 0
            to 1, either of which may be empty. It returns the embeddings of both, visible first.
        """
        raise Undefined(f"{type(self).__name__} does not define network().")

    def losses(self, network: nn.Module, batch: Batch) -> Mapping[str, Tensor]:
        """Compute one step's losses. `reidbench.training.losses` has the usual ones.

        Args:
            network: The module from `network`.
            batch: `visible`, `infrared` and `labels`. Row i of both modalities shows `labels[i]`. With
                `relabel`, use `visible_labels` and `infrared_labels`, as there is no `labels`. Each modality
                also has `_cameras`, numbered from 0 or -1 if unknown, and `_indices`, its positions in
                `fit`'s `train`. `step`, `steps` and `epoch` are scalars on the CPU. With several processes,
                each gets the whole batch.

        Returns:
            Named scalar losses. Their sum is minimised, and each gets its own curve.
        """
        raise Undefined(f"{type(self).__name__} does not define losses().")

    def parameter_groups(self, network: nn.Module) -> list[dict[str, Any]]:
        """Divide the network's parameters into groups. By default, `backbone_rate` sets the backbone apart.

        Args:
            network: The module from `network`.

        Returns:
            Groups as torch's optimisers take them. One without `lr` or `weight_decay` gets the method's.
        """
        from reidbench.training.optimisation import backbone_groups

        return backbone_groups(network, self.learning_rate, self.backbone_rate)

    def build_optimiser(self, network: nn.Module) -> Optimizer:
        """Make the optimiser. By default, it is the one that `optimiser` names, over `parameter_groups`.

        Args:
            network: The module from `network`.
        """
        from reidbench.training.optimisation import optimiser_of

        groups = self.parameter_groups(network)
        return optimiser_of(groups, self.optimiser, self.learning_rate, self.weight_decay)

    def rate_at(self, base: float, progress: Progress) -> float:
        """Return one group's learning rate for one step. By default, it follows `schedule`.

        Args:
            base: The rate that the group was made with.
            progress: The step and the epoch.
        """
        from reidbench import training

        schedules = {
            "cosine": training.warm_up_cosine(self.warm_up),
            "steps": training.warm_up_steps(self.warm_up, self.drops),
            "constant": training.constant,
        }
        step = progress.epoch * progress.steps_per_epoch if self.whole_epochs else progress.step
        return base * schedules[self.schedule](step / progress.steps)

    def choose_images(
        self, sampler: IdentitySampler, rng: np.random.Generator, progress: Progress
    ) -> Iterable[Sequence[int] | np.ndarray]:
        """Choose one batch's images. On a GPU it is called from another thread, a step or two ahead.

        Args:
            sampler: The usual sampler, whose `people` lists each label's images.
            rng: The generator that must make every choice, for resuming and for several processes.
            progress: The step and the epoch.

        Returns:
            The positions in `fit`'s `train` of the colour images, and then those of the infrared images.
            Unless the method defines `relabel`, row i of both must show the same person.
        """
        return sampler.draw(rng)

    def augmentation(self) -> Augmentation:
        """Return the changes that images get before `transform_batch`. `Augmentation()` makes none."""
        from reidbench.training import Augmentation

        return Augmentation(self.shift, self.flip, self.jitter, self.invert, self.shift_fill)

    def transform_batch(self, batch: Batch) -> Batch:
        """Change a batch on the device, outside mixed precision. By default, it applies `erasing`.

        Python's, NumPy's and torch's global generators are seeded for each step, so all may be used.

        Args:
            batch: As for `losses`.

        Returns:
            The batch for `losses`.
        """
        from reidbench.training import erased

        if not self.erasing:
            return batch
        return batch | {
            name: erased(batch[name], self.erasing, redraw=True) for name in ("visible", "infrared")
        }

    def training_stages(self) -> Mapping[str, Mapping[str, Any]]:
        """Name the stages of training, each with the parameter values that differ in it. By default, one.

        Each stage goes on from the weights of the one before, with a new optimiser and schedule.

        Example:
            ```python
            def training_stages(self):
                return {"network": {}, "fine-tuning": {"steps": 100, "learning_rate": 1e-4}}
            ```
        """
        return {"network": {}}

    def steps_in_epoch(self, batches: float) -> float:
        """Return how many steps an epoch has. With `relabel`, it is rounded up.

        Args:
            batches: How many batches it takes to pass once over the larger modality.
        """
        return int(batches) + 1 if self.whole_epochs else batches

    def relabel(
        self, network: nn.Module, visible: TrainingImages, infrared: TrainingImages, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray]:
        """Optionally give the training images new labels before each epoch, such as clusters of features.

        Keep whatever else the epoch needs, such as the clusters' centres, in buffers of the network, whose
        sizes may change. Buffers with `persistent=False` are in checkpoints, but not in the weights file.

        Args:
            network: The module from `network`, in eval mode.
            visible: The colour images. `visible.features()` runs the network on them.
            infrared: The infrared images.
            progress: The step and the epoch.

        Returns:
            An integer for each colour image, and one for each infrared image. Batches draw each modality's
            labels separately. Images with a negative label are left out of this epoch.

        Example:
            ```python
            def relabel(self, network, visible, infrared, progress):
                return pseudo_labels(visible.features()), pseudo_labels(infrared.features())
            ```
        """
        raise Undefined(f"{type(self).__name__} does not define relabel().")

    @property
    def _relabels(self) -> bool:
        return type(self).relabel is not NetworkMethod.relabel

    def fit(self, train: Sequence[Sample], val: Sequence[Sample]) -> None:
        from reidbench.methods.validation import ValidationSet
        from reidbench.training import IdentityBatches

        stages = {stage: self._checked_changes(changes) for stage, changes in self.training_stages().items()}
        validates = any(changes.get("validate_every", self.validate_every) for changes in stages.values())
        people = ValidationSet(train, val, self.hold_out) if validates else None
        self.context.held_out = frozenset(people.held_out if people else ())
        batches = IdentityBatches(
            train,
            self.size,
            self.skip_dark,
            resize_filter=self.resize_filter,
            leave_out=self.context.held_out,
            context=self.context,
            relabelled=self._relabels,
        )
        self._build(batches.identities, pretrained=True)
        if self.vae:
            batches.interpolate(self.vae, self.vae_steps, self.context)
        for stage, changes in stages.items():
            with self._changed(changes):
                self._train_stage(stage, train, batches, people)

    def _checked_changes(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        if fixed := [name for name in changes if name in _SAME_IN_ALL_STAGES]:
            raise UserError(f"training_stages() cannot change {fixed[0]}, which all stages share.")
        checked = {name: self._checked(name, value) for name, value in changes.items()}
        with self._changed(checked):
            self.__post_init__()
        return checked

    @contextmanager
    def _changed(self, changes: Mapping[str, Any]) -> Iterator[None]:
        before = {name: getattr(self, name) for name in changes}
        vars(self).update(changes)
        try:
            yield
        finally:
            vars(self).update(before)

    def _train_stage(
        self, stage: str, train: Sequence[Sample], batches: IdentityBatches, people: ValidationSet | None
    ) -> None:
        import torch

        from reidbench.training import Progress, Update
        from reidbench.training.loop import train_on_steps
        from reidbench.training.processes import divided_passes
        from reidbench.training.relabelling import Relabeller

        network, context = self._network, self.context
        augment = self.augmentation()._replace(channels_last=self.channels_last)
        steps, per_epoch = self._length(batches)

        def progress_at(step: int) -> Progress:
            return Progress(step, steps, per_epoch)

        def sample(rng: np.random.Generator, step: int) -> Batch:
            sampler = batches.sampler(self.identities_per_batch, self.images_per_identity, self.replacement)
            chosen = self.choose_images(sampler, rng, progress := progress_at(step))
            batch = batches.begin(chosen, rng, augment, pinned=context.device.startswith("cuda"))
            return batch | {
                name: torch.tensor(getattr(progress, name)) for name in ("step", "steps", "epoch")
            }

        def losses(batch: Batch) -> Mapping[str, Tensor]:
            several = context.processes.size > 1
            with divided_passes(network, type(self).__name__) if several else nullcontext():
                return self.losses(network, batch)

        relabeller = None
        if self._relabels:
            relabeller = Relabeller(
                lambda visible, infrared, step: self.relabel(network, visible, infrared, progress_at(step)),
                int(per_epoch),
                network,
                batches,
                true_identities(train),
                context,
                self.channels_last,
            )
        train_on_steps(
            network,
            [Update(self.build_optimiser(network), losses)],
            sample,
            steps=steps,
            context=context,
            rate=lambda base, step: self.rate_at(base, progress_at(step)),
            stage=stage,
            transform=lambda batch: self.transform_batch(batches.finish(batch, augment)),
            validation=self._validation(people, per_epoch),
            relabeller=relabeller,
        )

    def _length(self, batches: IdentityBatches) -> tuple[int, float]:
        """Return the steps of the whole stage, and of one epoch."""
        people = self.identities_per_batch
        if not self._relabels:
            people = min(people, batches.identities)
        per_epoch = self.steps_in_epoch(batches.images_per_epoch / (people * self.images_per_identity))
        if self._relabels:
            per_epoch = max(1, math.ceil(per_epoch))
        limits = {
            "steps": self.steps,
            "epochs": None if self.epochs is None else math.ceil(self.epochs * per_epoch),
        }
        steps, limit = min((count, name) for name, count in limits.items() if count is not None)
        status(f"Training for {steps:,} steps, because {limit}={getattr(self, limit):g}.")
        return steps, per_epoch

    def _validation(self, people: ValidationSet | None, steps_per_epoch: float) -> Validation | None:
        from reidbench.training import Validation

        if people is None or self.validate_every is None:
            return None
        kind = "identities held out of training" if people.held_out else "validation identities"
        every = math.ceil(self.validate_every * steps_per_epoch)
        status(f"Validating on {people.identities:,} {kind}, every {every:,} steps.")
        scored = copy(self)
        scored.test_flip = False  # it may be changed after training, so the weights must not depend on it
        return Validation(lambda: people.scores(scored), every, self.keep == "best")

    def __post_init__(self) -> None:
        name = type(self).__name__
        if self.steps is None and self.epochs is None:
            raise UserError("With neither steps nor epochs, training would never end. Set one of them.")
        if not gets_identities(self) and (self.keep == "best" or self.hold_out):
            raise UserError(
                f"{name} learns without identities, and keep=best and hold_out would use them to choose its "
                "weights or its images. validate_every alone shows you scores on the val split."
            )
        if not self.validate_every and (self.keep == "best" or self.hold_out):
            raise UserError("keep=best and hold_out need validation. Set validate_every, in epochs.")
        if self.vae and self._relabels:
            raise UserError(f"vae needs identities that do not change, and {name} relabels its images.")
        if not (gets_identities(self) or self._relabels or type(self).fit is not NetworkMethod.fit):
            raise UserError(f"{name}.needs has no identities, so it must define relabel() to get labels.")

    def _build(self, identities: int, pretrained: bool) -> None:
        from reidbench.training import on_device, seeded

        self._identities = identities
        with seeded(self.context, "network"):
            network = self.network(identities, pretrained)
            self._network = on_device(network, self.context, self.channels_last).eval()

    def state(self) -> State:
        from reidbench.training import module_state

        return module_state(self._network) | {"identities": np.array(self._identities)}

    def load_state(self, state: State) -> None:
        from reidbench.training.checkpoint import load_module_state, replace_buffers

        self._build(int(state["identities"]), pretrained=False)
        if self._relabels:
            replace_buffers(self._network, state, "network.")
        load_module_state(self._network, state)

    def embed(self, images: Sequence[Image]) -> np.ndarray:
        from reidbench.training import embed_images

        network = self._with_mirror_images if self.test_flip else self._network
        return embed_images(network, images, self.size, self.context, self.resize_filter, self.channels_last)

    def export_network(self) -> ExportNetwork:
        network = self._with_mirror_images if self.test_flip else self._network
        return ExportNetwork(network, self.size, self.resize_filter)

    def _with_mirror_images(self, visible: Tensor, infrared: Tensor) -> Tensor:
        from torch.nn.functional import normalize

        views = [self._network(visible, infrared), self._network(visible.flip(3), infrared.flip(3))]
        first, second = (
            view.float() if self.metric == "euclidean" else normalize(view.float(), dim=-1) for view in views
        )
        return (first + second) / 2

    def cost(self) -> dict[str, int] | None:
        from reidbench.training import embed_images, network_cost

        blank = Image(np.zeros((*self.size, 3), np.uint8), "visible")
        return network_cost(
            self._network, lambda: embed_images(self._network, [blank], self.size, self.context)
        )
