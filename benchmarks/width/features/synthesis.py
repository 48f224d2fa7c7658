"""Translate images, and add synthetic pedestrians."""

from plain import synthesis as plain

import reidbench
from features.feature import HERE, SEED, Feature, flags, inputs, with_weights

_VAE = {"steps": 200}
_DETECTOR = {"steps": 10}


def _train_vae(_: int) -> None:
    inputs().street(HERE / "street", 200)
    reidbench.augment("street", backgrounds="backgrounds", count=1, out="out", set=_VAE)


def _two_streets(frames: int) -> None:
    inputs().street(HERE / "street", frames)
    inputs().street(HERE / "test", frames // 2, seed=SEED + 1)


FEATURES = {
    "translate apply": Feature(
        "images",
        (8, 400),
        lambda n: with_weights("thermalgan", 2 * n),
        lambda n: "translate apply data/visible --weights weights --out out",
        lambda n: reidbench.translate("data/visible", weights="weights", out="out"),
        lambda n: plain.translate("data/visible", "weights"),
        precision="auto",
    ),
    "translate bench": Feature(
        "pairs",
        (8, 400),
        lambda n: with_weights("thermalgan"),
        lambda n: (
            f"translate bench --weights weights --pairs {n} --diversity dinov2 "
            f"--data-option seed={SEED} --out out"
        ),
        lambda n: reidbench.translation_bench(
            "thermalgan",
            weights="weights",
            pairs=n,
            diversity="dinov2",
            data_options={"seed": SEED},
            out="out",
        ),
        precision="auto",
    ),
    "translate bench --outputs": Feature(
        "pairs",
        (8, 200),
        lambda n: inputs().scenes(HERE, n),
        lambda n: "translate bench --outputs drawn --name other --data data --pixels-only --out out",
        lambda n: reidbench.translation_bench(
            outputs="drawn", name="other", data="data", pixels_only=True, out="out"
        ),
        lambda n: plain.score_outputs(),
    ),
    "augment": Feature(
        "frames",
        (30, 3_000),
        _train_vae,
        lambda n: f"augment street --backgrounds backgrounds --count {n} --out out {flags('--set', _VAE)}",
        lambda n: reidbench.augment("street", backgrounds="backgrounds", count=n, out="out", set=_VAE),
        lambda n: plain.augment(n, _VAE),
        keeps_cache=True,
        precision="auto",
    ),
    "augment-study": Feature(
        "real frames",
        (10, 200),
        _two_streets,
        lambda n: (
            "augment-study street --backgrounds backgrounds --test test --set source=pixels --repeats 1 "
            f"--out out {flags('--detector', _DETECTOR)}"
        ),
        lambda n: reidbench.augment_study(
            "street",
            backgrounds="backgrounds",
            test=["test"],
            set={"source": "pixels"},
            detector=_DETECTOR,
            repeats=1,
        ),
        precision="auto",
    ),
}
