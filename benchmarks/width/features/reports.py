"""Compare and tabulate records."""

from collections.abc import Callable

from plain import reports as plain

import reidbench
from features.feature import HERE, Feature, inputs

_RECORDS = ("records/board0/0", "records/board0/1")
_SEEDS = [[f"records/{cell}.{seed}.json" for seed in range(3)] for cell in (8, 16)]


def _ablation(
    command: str, python: Callable[[int], object], script: Callable[[int], object] | None
) -> Feature:
    return Feature(
        "identities", (20, 500), lambda n: inputs().ablation(HERE, n), lambda n: command, python, script
    )


FEATURES = {
    "compare": Feature(
        "identities",
        (20, 1_000),
        lambda n: inputs().records(HERE, 2, n),
        lambda n: "compare {}.json {}.json".format(*_RECORDS),
        lambda n: reidbench.compare(*(f"{name}.json" for name in _RECORDS)),
        lambda n: plain.compare(*(f"{name}.csv" for name in _RECORDS)),
    ),
    "compare --against": _ablation(
        "compare {} --against {}".format(*map(" ".join, _SEEDS)),
        lambda n: reidbench.compare(_SEEDS[0], against=_SEEDS[1]),
        lambda n: plain.compare_seeds(*_SEEDS),
    ),
    "table": Feature(
        "records",
        (4, 200),
        lambda n: inputs().records(HERE, n, 100),
        lambda n: "table records",
        lambda n: reidbench.table("records"),
        lambda n: plain.table("records"),
    ),
    "table --plot": _ablation(
        "table records --plot out.pdf",
        lambda n: reidbench.table("records", plot="out.pdf"),
        lambda n: plain.sensitivity("records"),
    ),
    "table --ranking": _ablation(
        "table records --ranking out.pdf --data data",
        lambda n: reidbench.table("records", ranking="out.pdf", data="data"),
        None,
    ),
    "leaderboard": Feature(
        "records",
        (4, 400),
        lambda n: inputs().records(HERE, n, 100),
        lambda n: "leaderboard .",
        lambda n: reidbench.leaderboard("."),
        lambda n: plain.leaderboard("records"),
    ),
}
