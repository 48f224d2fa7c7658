"""What a training tells about itself: loss curves, validation scores, and reports to callbacks."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import nn

from reidbench._util.files import check_writable
from reidbench._util.progress import notice
from reidbench.errors import UserError
from reidbench.training.checkpoint import TrainingState, module_state

if TYPE_CHECKING:
    from reidbench.methods.model import Context

_CURVE_POINTS = 50
_MOST_STEPS_PER_REPORT = 50


class Report(NamedTuple):
    """What a callback is given as training goes on.

    Attributes:
        stage: The name of the training, which is `network` for a `NetworkMethod`.
        step: How many steps are done.
        steps: How many there will be.
        values: `loss/NAME`, the mean of each loss since the last report, and `learning_rate`, the largest of
            any group. After a validation there is a report of `validation/NAME` for each score, and after a
            relabelling there is one of `clusters/NAME`.
        network: The network that is being trained, which the callback must not change.
    """

    stage: str
    step: int
    steps: int
    values: dict[str, float]
    network: nn.Module


class Validation(NamedTuple):
    """How `train` validates a network.

    Attributes:
        scores: Returns named scores, where higher is better. The first decides which weights are best. It is
            called with the network in eval mode.
        every: The steps between validations. The last step is always validated.
        keep_best: End with the weights that validated best. In a tie, the later ones win.
    """

    scores: Callable[[], Mapping[str, float]]
    every: int
    keep_best: bool = False


@contextmanager
def in_eval_mode(network: nn.Module) -> Iterator[None]:
    """Put a network in eval mode for this block, and then give each layer the mode that it had."""
    modes = {module: module.training for module in network.modules()}
    network.eval()
    yield
    for module, mode in modes.items():
        module.training = mode


class RecentLosses:
    """Keeps losses on the device until they are needed, because reading one makes the CPU wait for it."""

    def __init__(self, stage: str) -> None:
        self._stage = stage
        self._losses: dict[str, list[torch.Tensor]] = defaultdict(list)

    def add(self, all_losses: Sequence[Mapping[str, torch.Tensor]]) -> None:
        for losses in all_losses:
            for name, loss in losses.items():
                self._losses[name].append(loss)

    def take_means(self, step: int) -> dict[str, float]:
        """Return each loss's mean since the last call, and refuse any that is not finite."""
        means = {name: torch.stack(losses).mean().item() for name, losses in self._losses.items()}
        self._losses.clear()
        for name, mean in means.items():
            if not math.isfinite(mean):
                raise UserError(
                    f"Training {self._stage} diverged: its '{name}' loss is {mean} by step {step}. "
                    "Lower the learning rate, or try --precision float32."
                )
        return means


def _extend(curves: dict[str, list[float]], point: Mapping[str, float]) -> None:
    for name, value in point.items():
        curves.setdefault(name, []).append(value)


@dataclass
class Monitor:
    """Extends the curves, validates and calls the callbacks, each when it is due."""

    network: nn.Module
    state: TrainingState
    steps: int
    stage: str
    context: Context
    validation: Validation | None

    def __post_init__(self) -> None:
        self._for_user = self.context._for_user or self.context  # it gets all that comes from identities
        self._for_curves, self._for_reports = RecentLosses(self.stage), RecentLosses(self.stage)

    def end_step(self, all_losses: Sequence[Mapping[str, torch.Tensor]], learning_rate: float) -> None:
        step, steps_per_point = self.state.step, math.ceil(self.steps / _CURVE_POINTS)
        self._for_curves.add(all_losses)
        if self._is_due(steps_per_point):
            means = {name: float(f"{mean:.4g}") for name, mean in self._for_curves.take_means(step).items()}
            # A loss that was not computed since the last point keeps its value.
            latest = {name: curve[-1] for name, curve in self.state.curves.items()}
            _extend(self.state.curves, latest | {"step": step} | means)
        if self.context.callbacks:
            self._for_reports.add(all_losses)
            if self._is_due(min(steps_per_point, _MOST_STEPS_PER_REPORT)):
                losses = {f"loss/{name}": mean for name, mean in self._for_reports.take_means(step).items()}
                self._report(self.context, losses | {"learning_rate": learning_rate})
        if self.validation and self.context.processes.is_first and self._is_due(self.validation.every):
            self._validate(self.validation, self.state)

    def _validate(self, validation: Validation, state: TrainingState) -> None:
        with in_eval_mode(self.network):
            scores = {name: float(score) for name, score in validation.scores().items()}
        _extend(state.validation, {"step": state.step, **scores})
        deciding = state.validation[next(iter(scores))]
        if validation.keep_best and deciding[-1] >= max(deciding):
            state.best = {name: array.copy() for name, array in module_state(self.network).items()}
            state.best_step = state.step
        listed = ", ".join(f"{name} {score:.2f}" for name, score in scores.items())
        notice(f"Validation at step {state.step:,}: {listed}.")
        self._report(self._for_user, {f"validation/{name}": score for name, score in scores.items()})

    def relabelled(self, statistics: dict[str, float]) -> None:
        _extend(self.state.clusters, {"step": self.state.step, **statistics})
        self._report(self._for_user, {f"clusters/{name}": value for name, value in statistics.items()})

    def end_stage(self) -> None:
        self.context.curves[self.stage] = self.state.curves
        for kind, curves in (("validation", self.state.validation), ("clusters", self.state.clusters)):
            if curves:
                self._for_user.curves[f"{self.stage} {kind}"] = curves

    def _is_due(self, every: int) -> bool:
        return self.state.step % every == 0 or self.state.step == self.steps

    def _report(self, context: Context, values: dict[str, float]) -> None:
        for callback in context.callbacks:
            callback(Report(self.stage, self.state.step, self.steps, values, self.network))


@contextmanager
def tensorboard_log(folder: Path) -> Iterator[Callable[[Report], None]]:
    """Yield a callback that logs to `folder`, in a subfolder for each stage of training."""
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise UserError('For TensorBoard, run this in your clone: pip install ".[tensorboard]"') from error
    check_writable(folder)
    writers: dict[str, SummaryWriter] = {}

    def log(report: Report) -> None:
        if report.stage not in writers:
            # Purging hides what a killed training logged after the checkpoint that this one resumed from.
            writer = SummaryWriter(str(folder / report.stage), purge_step=report.step, flush_secs=10)
            writers[report.stage] = open_writers.enter_context(writer)
        for name, value in report.values.items():
            writers[report.stage].add_scalar(name, value, report.step)

    with ExitStack() as open_writers:
        yield log
