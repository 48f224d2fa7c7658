"""What `augment` and `augment-study` are both asked for. Each field is the option of the same name."""

from dataclasses import field
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Interval

from reidbench.model import Context, Precision
from reidbench.settings import Configurable


class SynthesisRequest(Configurable):
    path: Path
    backgrounds: Path
    person_class: Annotated[int, Ge(0)] | None = None
    set: dict[str, Any] = field(default_factory=dict)
    seed: Annotated[int, Interval(ge=0, lt=2**32)] = 0
    device: str = "auto"
    precision: Precision = "auto"

    def context(self, seed: int) -> Context:
        return Context(seed=seed, requested_device=self.device, precision=self.precision)
