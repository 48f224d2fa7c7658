"""The catalogue, and the `data` commands."""

from plain import data as plain

import reidbench
from features.feature import HERE, SEED, Feature, inputs, nothing

_VIDEOS = (
    "data import --visible visible.mp4 --infrared infrared.mp4 --tracks tracks.txt --trust-boxes --out out"
)


def _import_videos(**alignment: object) -> None:
    reidbench.import_data(
        "visible.mp4", "infrared.mp4", tracks="tracks.txt", trust_boxes=True, out="out", **alignment
    )


def _only_test(pairs: int) -> dict[str, int]:
    return {"identities": pairs // 16, "train_identities": 0, "val_identities": 0, "seed": SEED}


FEATURES = {
    "--help": Feature("", (1,), nothing, lambda n: "--help", None),
    "list": Feature("", (1,), nothing, lambda n: "list", None),
    "new": Feature(
        "", (1,), nothing, lambda n: "new mine --out out", lambda n: reidbench.new("mine", out="out")
    ),
    "check": Feature("", (1,), nothing, lambda n: "check hog", lambda n: reidbench.check("hog")),
    "data check": Feature(
        "images",
        (640, 45_000),
        lambda n: inputs().people(HERE / "data", n, ("train", "test")),
        lambda n: "data check data --sheet out.png",
        lambda n: reidbench.check_data("data", sheet="out.png"),
        lambda n: plain.check_data("data"),
    ),
    "data import, folders": Feature(
        "images",
        (320, 45_000),
        lambda n: inputs().people(HERE / "data", n),
        lambda n: "data import --visible data/visible --infrared data/infrared --pairs name --out out",
        lambda n: reidbench.import_data("data/visible", "data/infrared", pairs="name", out="out"),
        lambda n: plain.import_folders("data"),
    ),
    "data import, aligned videos": Feature(
        "frames",
        (50, 1_500),
        lambda n: inputs().videos(HERE, n),
        lambda n: f"{_VIDEOS} --points points.csv --offset 0",
        lambda n: _import_videos(points="points.csv", offset=0),
        lambda n: plain.import_videos(),
    ),
    "data import, videos to align": Feature(
        "seconds",
        (6, 30),
        lambda n: inputs().rig(HERE, n),
        lambda n: _VIDEOS,
        lambda n: _import_videos(),
    ),
    "data simulate": Feature(
        "pairs",
        (64, 16_000),
        nothing,
        lambda n: (
            f"data simulate out --identities {n // 16} --train-identities 0 --val-identities 0 --seed {SEED}"
        ),
        lambda n: reidbench.simulate_data("out", **_only_test(n)),
        lambda n: plain.simulate(_only_test(n)),
    ),
}
