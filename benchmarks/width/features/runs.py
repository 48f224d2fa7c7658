"""Score a method on a data set."""

from pathlib import Path

from plain import networks as plain_networks
from plain import runs as plain

import reidbench
from features.feature import HERE, SEED, Feature, flags, inputs, with_weights


def _simulated(identities: int) -> dict[str, int]:
    """With as many pairs for each identity as ThermalGAN's test set has."""
    return {"identities": identities, "pairs": round(identities * 15_118 / 516), "seed": SEED}


def _write_suite(cells: int) -> None:
    inputs().people(HERE / "data", 320)
    methods = ", ".join(f'{{ name = "hog", set = {{ cell = {8 + cell} }} }}' for cell in range(cells))
    Path("suite.toml").write_text(
        f'format = 1\nprotocols = ["multi-shot"]\ndata = ["data"]\nmethods = [{methods}]'
    )


FEATURES = {
    "run hog": Feature(
        "images",
        (320, 8_000),
        lambda n: inputs().people(HERE / "data", n),
        lambda n: "run --method hog --protocol multi-shot --data data --out out",
        lambda n: reidbench.run("hog", "multi-shot", data="data", out="out"),
        lambda n: plain.run_hog("data"),
    ),
    "run hog --protocol later": Feature(
        "images",
        (320, 4_000),
        lambda n: inputs().people(HERE / "data", n, filmed=True),
        lambda n: "run --method hog --protocol later --data data --out out",
        lambda n: reidbench.run("hog", "later", data="data", out="out"),
        lambda n: plain.run_later("data"),
    ),
    "choose-method": Feature(
        "images",
        (128, 640),
        lambda n: inputs().people(HERE / "data", n, ("train", "test"), filmed=True),
        lambda n: "choose-method --data data --out out.safetensors --results out",
        lambda n: reidbench.choose_method("data", out="out.safetensors", results="out"),
        precision="auto",
    ),
    "run dense": Feature(
        "images",
        (64, 800),
        lambda n: with_weights("dense", n),
        lambda n: "run --method dense --protocol multi-shot --data data --weights weights --out out",
        lambda n: reidbench.run("dense", "multi-shot", data="data", weights="weights", out="out"),
        lambda n: plain_networks.run_dense("data", "weights"),
        precision="auto",
    ),
    "run thermalgan": Feature(
        "identities",
        (10, 516),
        lambda n: with_weights("thermalgan"),
        lambda n: (
            "run --method thermalgan --protocol multi-shot --weights weights --out out "
            + flags("--data-option", _simulated(n))
        ),
        lambda n: reidbench.run(
            "thermalgan", "multi-shot", weights="weights", data_options=_simulated(n), out="out"
        ),
        lambda n: plain.run_thermalgan(_simulated(n), "weights"),
        plain_up_to=10,
        precision="auto",
    ),
    "suite": Feature(
        "cells",
        (2, 10),
        _write_suite,
        lambda n: "suite suite.toml --out out",
        lambda n: reidbench.suite("suite.toml", out="out"),
        lambda n: plain.suite(n, ["--data", "data"]),
    ),
}
