"""`reidbench.check`."""

from reidbench.api.resolve import Options, Resolver, run_context
from reidbench.methods.method import Method
from reidbench.methods.model import Precision
from reidbench.runs.model_spec import ModelSpec
from reidbench.tasks.conformance import TINY_SIMULATOR, Conformance, Finding


def check(
    method: str | type[Method] | Method,
    *,
    tolerance: float = 0.03,
    set: Options | None = None,
    data_options: Options | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: Precision = "auto",
) -> list[Finding]:
    """Test a method against the plugin contract, on a tiny simulator and with no cache.

    Arguments that are not listed here are described in `reidbench.run`.

    Args:
        tolerance: The relative change of the outputs that rounding may cause. The default allows for
            bfloat16.
        data_options: Options of the simulator, to enlarge it.

    Returns:
        Each check's `name`, `status` (passed, warning or failed) and `explanation`.

    Example:
        ```python
        findings = reidbench.check("osn", set={"steps": 5})
        assert all(finding.status != "failed" for finding in findings)
        ```
    """
    resolver, context = Resolver(), run_context(seed, device, precision, cache=False)
    dataset = resolver.dataset("simulator", {**TINY_SIMULATOR, **(data_options or {})})
    spec = ModelSpec.find(method, Method).configured(set or {}, dataset.preset)
    return list(Conformance(spec, dataset, context, tolerance).findings())
