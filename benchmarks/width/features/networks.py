"""Train a network, and use it. It is `agw` unless the feature names another."""

import inspect
from functools import cache
from pathlib import Path
from typing import Any

from plain import networks as plain

import reidbench
from features.feature import HERE, Feature, flags, inputs, with_weights

_PROBE, _THERMAL_PROBE = "data/visible/00000/0.jpg", "data/infrared/00000/0.jpg"
_IMAGES_A_STEP = 320
_OUTSIDE = {"factory": "model.py:_resnet", "size": "128,64", "resample": "bilinear"}
_PGM = {"epochs": 1, "matching_epochs": 1}


def _steps(images: int) -> int:
    return max(5, images // _IMAGES_A_STEP)


def _training(sizes: tuple[int, ...], precision: Any) -> Feature:
    return Feature(
        "images",
        sizes,
        lambda n: inputs().people(HERE / "data", n, ("train",)),
        lambda n: f"train --method agw --data data --set steps={_steps(n)} --precision {precision} --out out",
        lambda n: reidbench.train(
            "agw", data="data", set={"steps": _steps(n)}, precision=precision, out="out"
        ),
        lambda n: plain.train("data", _steps(n)),
        precision=precision,
    )


@cache
def _resnet() -> Any:
    import torch
    from torchvision.models import resnet18

    model = resnet18().eval()
    model.fc = torch.nn.Identity()
    return model


def _with_checkpoint(images: int) -> None:
    import torch

    inputs().people(HERE / "data", images)
    torch.save(_resnet().state_dict(), "resnet.pt")
    Path("model.py").write_text(
        inspect.getsource(_resnet.__wrapped__).replace("@cache", "from typing import Any")
    )


def _with_video(seconds: int) -> None:
    from reidbench.video.tracking.detector import PersonDetector

    with_weights("agw", 2)
    inputs().street_video(HERE / "street.mp4", seconds)
    Path("detector").symlink_to(PersonDetector()._folder)


def _video_search(sizes: tuple[int, ...], later: bool) -> Feature:
    return Feature(
        "seconds",
        sizes,
        _with_video,
        lambda n: (
            f"search {_THERMAL_PROBE} --probe-modality infrared --gallery street.mp4 --method agw "
            "--weights weights --picture out.png"
        ),
        lambda n: reidbench.search(
            "agw",
            _THERMAL_PROBE,
            "street.mp4",
            probe_modality="infrared",
            weights="weights",
            picture="out.png",
        ),
        lambda n: plain.search_video(
            _THERMAL_PROBE, "street.mp4", "weights", "kept.npz" if later else "out.npz"
        ),
        precision="auto",
        keeps_cache=later,
    )


FEATURES = {
    "train": _training((320, 24_000), "auto"),
    "train --precision float32": _training((320, 6_400), "float32"),
    "train pgm": Feature(
        "images",
        (480, 2_400),
        lambda n: inputs().people(HERE / "data", n, ("train",)),
        lambda n: f"train --method pgm --data data {flags('--set', _PGM)} --out out",
        lambda n: reidbench.train("pgm", data="data", set=_PGM, out="out"),
        precision="auto",
    ),
    "run pytorch": Feature(
        "images",
        (160, 2_400),
        _with_checkpoint,
        lambda n: (
            "run --method pytorch --protocol multi-shot --data data --weights resnet.pt --out out "
            + flags("--set", _OUTSIDE)
        ),
        None,
        lambda n: plain.evaluate(_resnet(), "data"),
        precision="float32",
    ),
    "evaluate": Feature(
        "images",
        (160, 2_400),
        lambda n: inputs().people(HERE / "data", n),
        None,
        lambda n: reidbench.evaluate(_resnet(), "multi-shot", "data", size=(128, 64), resample="bilinear"),
        lambda n: plain.evaluate(_resnet(), "data"),
        precision="float32",
    ),
    "search, images": Feature(
        "images",
        (104, 4_000),
        lambda n: with_weights("agw", 2 * n),
        lambda n: f"search {_PROBE} --gallery data/infrared --method agw --weights weights --picture out.png",
        lambda n: reidbench.search("agw", _PROBE, "data/infrared", weights="weights", picture="out.png"),
        lambda n: plain.search(_PROBE, "data/infrared", "weights"),
        precision="auto",
    ),
    "search, video": _video_search((2, 10), later=False),
    "search, video again": _video_search((10,), later=True),
    "load.embed": Feature(
        "images",
        (104, 2_400),
        lambda n: with_weights("agw", 2 * n),
        None,
        lambda n: reidbench.load("weights").embed(sorted(Path("data/infrared").rglob("*.jpg")), "infrared"),
        lambda n: plain.embed("data/infrared", "weights"),
        precision="float32",
    ),
    "export": Feature(
        "",
        (1,),
        lambda n: with_weights("agw"),
        lambda n: "export --weights weights --out out.onnx",
        lambda n: reidbench.export("weights", "out.onnx"),
        lambda n: plain.export("weights"),
        precision="float32",
    ),
}
