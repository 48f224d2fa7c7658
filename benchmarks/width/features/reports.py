"""Compare and tabulate records."""

from plain import reports as plain

import reidbench
from features.feature import HERE, Feature, inputs

_RECORDS = ("records/board0/0", "records/board0/1")

FEATURES = {
    "compare": Feature(
        "identities",
        (20, 1_000),
        lambda n: inputs().records(HERE, 2, n),
        lambda n: "compare {}.json {}.json".format(*_RECORDS),
        lambda n: reidbench.compare(*(f"{name}.json" for name in _RECORDS)),
        lambda n: plain.compare(*(f"{name}.csv" for name in _RECORDS)),
    ),
    "table": Feature(
        "records",
        (4, 200),
        lambda n: inputs().records(HERE, n, 100),
        lambda n: "table records",
        lambda n: reidbench.table("records"),
        lambda n: plain.table("records"),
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
