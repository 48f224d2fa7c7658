"""What methods and translators share: parameters, presets, learning, and the run's context."""

import secrets
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Literal
from weakref import WeakKeyDictionary

import numpy as np

from reidbench._util.processes import Processes
from reidbench._util.settings import Configurable
from reidbench.data.samples import Sample
from reidbench.errors import Undefined, check_choice

Need = Literal["identities", "some identities", "pairs"]
"""What a model can require of its training data, in `Model.needs`."""
Precision = Literal["auto", "float32", "bfloat16", "float16"]
Curves = dict[str, dict[str, list[float]]]  # by stage, then by loss; "step" holds the x axis
State = dict[str, np.ndarray]
_IMPORTED_AT: WeakKeyDictionary[ModuleType, float] = WeakKeyDictionary()


@dataclass
class Context:
    """What the run decides for a model, and what training reports back. A model has it as `self.context`.

    Attributes:
        seed: The run's seed, from which all of a model's randomness should come.
        precision: The floating-point type that the user asked for.
        curves: Loss curves by stage and then by loss, which `reidbench.training.train` fills in.
    """

    seed: int = 0
    requested_device: str = "auto"
    precision: Precision = "auto"
    cache: bool = True
    reuse: bool = False  # the user vouches for earlier work, whatever code did it
    command_id: str = field(default_factory=lambda: secrets.token_hex(8))  # all cells of a suite share one
    checkpoints: Path | None = None
    cached_images: Callable[..., Any] | None = None  # see reidbench.runs.cache.models
    processes: Processes = field(default_factory=Processes)
    callbacks: Sequence[Callable[[Any], object]] = ()  # each is given a reidbench.training.Report
    curves: Curves = field(default_factory=dict)
    held_out: frozenset[str] = frozenset()  # identities that `fit` was given and kept out of training
    resumed_seconds: float = 0.0  # of training that an earlier, interrupted process did
    used: dict[str, str] = field(default_factory=dict)  # the device and precision, once they are chosen
    libraries: dict[str, str] = field(default_factory=dict)  # versions, if the model runs in another Python
    # While a model trains without identities, scores that are computed from them go to this context's
    # callbacks and curves instead. Otherwise the model could choose its epoch by them.
    _for_user: "Context | None" = None

    @cached_property
    def device(self) -> str:
        """The torch device, chosen on first use so that methods without networks never import torch."""
        from reidbench.training.hardware import choose_device, device_name

        device = choose_device(self.requested_device)
        count, name = self.processes.size, device_name(device)
        self.used["device"] = name if count == 1 else f"{count} × {name}"
        return device


class Model(Configurable):
    """The common base of methods and translators. Annotated class fields are its parameters.

    Attributes:
        version: Your own version of the model, which records show.
        reusable: True declares that the source of the class's package, its parameters and the data decide
            all that it computes, so that later commands may reuse its work. A subclass must declare it again.
        needs: What `fit` learns from, which the training data must have: `identities` that are seen in both
            modalities, `some identities` in at least one, or aligned colour and thermal `pairs`. A class that
            sets `needs` without identities is never given them. `()` hides the pairs too.
        presets: Named sets of parameter values. The first is the default.
        after_training: The parameters that `fit` does not read, so that changing them needs no new training.
        added_parameters: For parameters that older weights files lack, the values that those files need.
    """

    version: ClassVar[str] = "1"
    reusable: ClassVar[bool] = False
    needs: ClassVar[tuple[Need, ...]] = ()
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    after_training: ClassVar[tuple[str, ...]] = ()
    added_parameters: ClassVar[Mapping[str, Any]] = {}
    _defined_at: ClassVar[float] = time.time()  # a source file that is newer is not the code that runs

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Reloading a module leaves the modules that it imports as they were, so its first import counts.
        module = sys.modules.get(cls.__module__)
        cls._defined_at = _IMPORTED_AT.setdefault(module, time.time()) if module else time.time()

    @classmethod
    def with_preset(
        cls, settings: Mapping[str, Any], usual: str | None = None
    ) -> tuple[str | None, dict[str, Any]]:
        """Merge settings over the values of a preset.

        Args:
            settings: Parameter values, and optionally a `preset`.
            usual: The preset to use if `settings` names none, such as `paper-llcm`. A class without it uses
                the one named before the hyphen, `paper`, or else its first.

        Returns:
            The preset's name, or None if the class has no presets, and the merged values.
        """
        rest = dict(settings)
        if not cls.presets:
            return None, rest
        choices = [usual, usual.partition("-")[0], *cls.presets] if usual else list(cls.presets)
        preset = rest.pop("preset", next(name for name in choices if name in cls.presets))
        check_choice(f"{cls.__name__} preset", preset, cls.presets)
        return preset, {**cls.presets[preset], **rest}

    @cached_property
    def context(self) -> Context:
        return Context()

    @cached_property
    def parts(self) -> Mapping[str, "Model"]:
        """Models that this one builds on. They are fitted first, and cached under keys of their own."""
        return {}

    def fit(self, train: Sequence[Sample], val: Sequence[Sample]) -> None:
        """Learn from data. A model that learns nothing need not define this.

        Args:
            train: The training samples.
            val: The validation samples, which may be none.
        """

    def state(self) -> State | None:
        """Return all that `fit` learnt, so that training can be cached and saved.

        Returns:
            Numeric NumPy arrays by name, or None if the model cannot be saved.
        """
        return None

    def load_state(self, state: State) -> None:
        """Restore what `fit` learnt. It is called in place of `fit`.

        Args:
            state: What `state` returned.
        """
        raise Undefined(f"{type(self).__name__} defines state() but not load_state().")

    @classmethod
    def from_checkpoint(cls, tensors: State, settings: dict[str, Any]) -> tuple[dict[str, Any], State]:
        """Convert another project's checkpoint. Define this to let `--weights` take such files.

        Args:
            tensors: The checkpoint's state dict, without the prefixes of DataParallel and torch.compile.
            settings: The parameters that the user set.

        Returns:
            The settings that the checkpoint needs, the user's among them, and the state for `load_state`.
        """
        raise Undefined(f"{cls.__name__} takes only files from `reidbench train`.")

    def cost(self) -> dict[str, int] | None:
        """Return the `parameters` and `flops` of the fitted model's network, for tables, if it has one."""
        return None

    def learns(self) -> bool:
        """Return whether this model or any of its parts defines `fit`."""
        return fits_itself(self) or any(part.learns() for part in self.parts.values())


def fits_itself(model: Model) -> bool:
    """Return whether the model defines `fit`, leaving its parts aside."""
    return type(model).fit is not Model.fit
