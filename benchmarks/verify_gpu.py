"""Check every CUDA path against the CPU, time it, and print a report to paste into an issue.

    make verify-gpu

`--device cpu` lets the CPU stand in for the GPU, which tests only this script. Pretrained backbones are
downloaded on first use. The exit status is 0 if all checks pass, 1 if one fails, and 2 if there is no GPU.
"""

import argparse
import logging
import os
import platform
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import PIL.Image
import torch

import reidbench
from reidbench import Method, NetworkMethod, Sample, Translator
from reidbench._util import registry
from reidbench.data.open import open_dataset
from reidbench.data.samples import samples
from reidbench.methods.model import Context
from reidbench.runs.model_spec import ModelSpec
from reidbench.runs.weights import Weights
from reidbench.training import Report
from reidbench.training.clock import Clock

DATA = {"identities": 4, "pairs": 12, "train_identities": 8, "val_identities": 2}
SMALL = {"steps": 3, "epochs": None, "identities_per_batch": 4, "images_per_identity": 2}
SECONDS = 420  # no check starts after this


as_users_get_it = torch.backends.cudnn.flags(enabled=True, allow_tf32=True)  # torch's default


class Skipped(Exception):
    pass


def within(limit: float, name: str, found: Any, expected: Any) -> str:
    """Describe the largest difference, as a share of the largest value, and fail if it passes the limit."""
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    error = np.abs(found - expected).max() / np.abs(expected).max()
    text = f"{name} within {error:.0e} (limit {limit:.0e})"
    if not error <= limit:
        raise AssertionError(text)
    return text


@cache
def training_samples() -> list[Sample]:
    data = open_dataset("simulator", DATA)
    return samples(data, [index for index, entry in enumerate(data.entries) if entry.split == "train"])


def built(name: str, device: str, precision: Any = "float32", base: Any = Method, **settings: Any) -> Any:
    model = ModelSpec.find(name, base).configured(settings).build()
    model.context = Context(requested_device=device, precision=precision, cache=False)
    return model


def loss_reports(model: Any) -> list[list[float]]:
    """Train the model, and return the losses of each report."""
    reports: list[Report] = []
    model.context.callbacks = [reports.append]
    model.fit(training_samples(), [])
    return [
        [value for name, value in report.values.items() if name.startswith("loss/")]
        for report in reports
        if "learning_rate" in report.values
    ]


def check_network(name: str, device: str) -> str:
    cpu, gpu = (built(name, side, **SMALL) for side in ("cpu", device))
    # A GPU's random numbers are not the CPU's, so nothing may be dropped at random.
    with (
        mock.patch("torch.nn.functional.dropout", lambda x, *_, **__: x),
        mock.patch("timm.layers.drop.drop_path", lambda x, *_, **__: x),
        # Rounding can move an image to another cluster.
        mock.patch("reidbench.pseudo_labels", lambda rows, *_: np.arange(len(rows)) % 5),
    ):
        found = [within(1e-3, "first losses", loss_reports(gpu)[0], loss_reports(cpu)[0])]
    images = [sample.image for sample in training_samples()[:16]]
    cpu.load_state(gpu.state())
    found.append(within(1e-3, "features", gpu.embed(images), expected := cpu.embed(images)))
    found += [check_as_users_get_it(name, kind, gpu, images, expected) for kind in ("float32", "auto")]
    return ", ".join(found)


@as_users_get_it
def check_as_users_get_it(name: str, precision: str, trained: Any, images: list[Any], expected: Any) -> str:
    method = built(name, trained.context.device, precision, **SMALL)
    loss_reports(method)  # a loss that is not finite is an error
    method.load_state(trained.state())
    limit = 1e-2 if precision == "float32" else 1e-1
    return within(limit, f"{method.context.used['precision']} features", method.embed(images), expected)


def check_float16_and_vae(device: str) -> str:
    losses = loss_reports(built("osn", device, "float16", **SMALL, vae=0.5, vae_steps=3, size=(32, 32)))
    return f"{len(losses)} steps with finite losses"


def check_resuming(device: str) -> str:
    def interrupt(report: Report) -> None:
        if report.step == 3:
            raise InterruptedError

    settings = SMALL | {"steps": 4, "validate_every": 0.1, "keep": "best", "optimiser": "sgd"}
    train = partial(
        reidbench.train, "osn", set=settings, data_options=DATA, device=device, precision="float32"
    )
    generator = torch.get_rng_state if device == "cpu" else partial(torch.cuda.get_rng_state, device)
    before, resumed = generator(), []
    with mock.patch.object(Clock, "checkpoint_due", return_value=True), suppress(InterruptedError):
        train(out="resumed", callback=interrupt)
    train(out="resumed", callback=resumed.append)
    train(out="unbroken", cache=False)
    if resumed[0].step != 3 or not torch.equal(generator(), before):
        raise AssertionError("training did not resume, or it changed the device's random generator")
    curves = [Weights.load(name).fit.curves["network"]["identity"] for name in ("resumed", "unbroken")]
    return within(1e-2, "losses", *curves)


def check_processes(device: str) -> str:
    if device != "cpu" and torch.cuda.device_count() < 2:
        raise Skipped("needs two GPUs")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    options = [f"--data-option={name}={value}" for name, value in DATA.items()]
    options += [
        "--method=toy_networks:Triplets",
        "--precision=float32",
        f"--device={device.partition(':')[0]}",
    ]
    variables = {
        "PYTHONPATH": str(Path(__file__).parents[1] / "tests" / "support"),
        "NVIDIA_TF32_OVERRIDE": "0",
    }
    variables |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    for out, launcher in (("one", []), ("two", ["-m", "torch.distributed.run", *launch])):
        command = [
            sys.executable,
            *launcher,
            "-m",
            "reidbench",
            "train",
            *options,
            "--no-cache",
            f"--out={out}",
        ]
        done = subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, timeout=120
        )
        if done.returncode:
            print(done.stderr, file=sys.stderr)
            raise AssertionError(f"training '{out}' ended with status {done.returncode}")
    weights = [Weights.load(name).state[":network.embedding.weight"] for name in ("two", "one")]
    return within(1e-2, "weights", *weights)


def check_translator(device: str) -> str:
    settings = {"g1_steps": 3, "g2_steps": 3, "adversarial_share": 1}
    trained = built("thermalgan", device, "auto", Translator, **settings)
    loss_reports(trained)
    images, outputs = [sample.image for sample in training_samples() if sample.modality == "visible"][:4], []
    for side in (device, "cpu"):
        translator = built("thermalgan", side, "float32", Translator, **settings)
        translator.load_state(trained.state())
        outputs.append(translator.translate(images, 2))
    return within(1e-3, "temperatures", *outputs)


def check_perceptual_metrics(device: str) -> str:
    from reidbench.tasks.translation.perceptual_metrics import Lpips

    first, second = np.random.default_rng(0).random((2, 2, 64, 64), np.float32)
    contexts = [Context(requested_device=side, precision="float32") for side in (device, "cpu")]
    return within(1e-3, "LPIPS", *(np.array([Lpips(None, context)(first, second)]) for context in contexts))


def check_frozen_backbone(device: str) -> str:
    images = [sample.image for sample in training_samples()[:4]]
    return within(1e-3, "features", *(built("backbone", side).embed(images) for side in (device, "cpu")))


def check_detector(device: str) -> str:
    from reidbench.tasks.synthesis.detection.detector import Detector
    from reidbench.tasks.synthesis.yolo import LabelledFrame

    PIL.Image.fromarray(np.random.default_rng(0).integers(256, size=(96, 96, 3), dtype="u1")).save(
        "frame.png"
    )
    frames, losses = [LabelledFrame(Path("frame.png"), np.array([[0.3, 0.2, 0.5, 0.6]]))], []
    for side in (device, "cpu"):
        detector = Detector(pretrained=False, steps=2, batch=2, window=64)
        detector.context = Context(requested_device=side, precision="float32")
        detector.learn(frames, 1)
        detector.detect(frames)
        losses.append(
            [curve[0] for name, curve in detector.context.curves["detector"].items() if name != "step"]
        )
    return within(2e-3, "first losses", *losses)


def check_live_model(device: str) -> str:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, 8), torch.nn.Flatten())
    options: dict[str, Any] = {"size": (64, 32), "flip": True, "precision": "float32", "data_options": DATA}
    results = [reidbench.evaluate(model.to(side), "multi-shot", **options) for side in (device, "cpu")]
    return within(1e-3, "mAP", *(result.record.scores.metrics["map"] for result in results))


def features(count: int) -> tuple[np.ndarray, np.ndarray]:
    rng, people = np.random.default_rng(count), np.arange(count) % 50
    centres = np.random.default_rng(0).standard_normal((50, 256))
    return (centres[people] + 3 * rng.standard_normal((count, 256))).astype(np.float32), people


def check_scoring(device: str) -> str:
    (queries, query_ids), (gallery, gallery_ids), found = features(200), features(1000), []
    for options in ({"metric": "cosine"}, {"metric": "euclidean"}, {"metric": "dot"}, {"rerank": True}):
        score = partial(
            reidbench.score, query_ids=query_ids, gallery_ids=gallery_ids, rule="plain", **options
        )
        on_device = [torch.tensor(rows, device=device) for rows in (queries, gallery)]
        sides = (on_device, (queries, gallery))
        found.append([score(query_features=q, gallery_features=g).metrics["map"] for q, g in sides])
    return within(1e-4, "mAP by three metrics and re-ranked", *np.transpose(found))


def check_faiss(device: str) -> str:
    import faiss

    from reidbench.scoring.neighbours import VectorIndex

    if device != "cpu" and not faiss.get_num_gpus():
        raise Skipped("faiss-gpu is not installed")
    queries, index = features(200)[0], VectorIndex.build(features(1000)[0], "cosine")
    found = index.search(queries, 10).distances
    with mock.patch("faiss.get_num_gpus", return_value=0):
        return within(1e-4, "distances", found, index.search(queries, 10).distances)


@as_users_get_it
def time_paper_steps(precision: str, device: str) -> str:
    if device == "cpu":
        raise Skipped("too slow on a CPU")
    method, times = built("agw", device, precision, preset="paper", steps=150, epochs=None), {}
    method.context.callbacks = [lambda report: times.update({report.step: time.perf_counter()})]
    method.fit(training_samples(), [])
    step, memory = 1000 * (times[150] - times[30]) / 120, torch.cuda.max_memory_allocated(device) / 1e9
    return f"{step:.0f} ms a step in {method.context.used['precision']}, {memory:.1f} GB at most"


def checks() -> Iterator[tuple[str, Callable[[str], str]]]:
    yield "scoring tensors", check_scoring
    yield "FAISS index", check_faiss
    yield "evaluate", check_live_model
    for name, (point, *_) in registry.registered("method").items():
        if point.module.startswith("reidbench_plugins"):
            cls = registry.load(point)
            if issubclass(cls, NetworkMethod) and cls.parts is NetworkMethod.parts:
                yield name, partial(check_network, name)
    yield "float16 and the VAE", check_float16_and_vae
    yield "validation and resuming", check_resuming
    yield "thermalgan", check_translator
    yield "perceptual metrics", check_perceptual_metrics
    yield "backbone", check_frozen_backbone
    yield "detector", check_detector
    yield "agw paper speed", partial(time_paper_steps, "auto")
    yield "agw paper speed in float32", partial(time_paper_steps, "float32")
    yield "torchrun", check_processes


def outcome(check: Callable[[str], str], device: str) -> tuple[str, str]:
    try:
        # TF32's 10 bits would hide real differences. The checks of what users get turn it on again.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return "passed", check(device)
    except Skipped as reason:
        return "skipped", str(reason)
    except Exception as error:
        traceback.print_exc()
        return "**failed**", " ".join(f"{type(error).__name__}: {error}".split())[:200].replace("|", "/")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", nargs="+", metavar="CHECK", help="run only the checks of these names")
    options = parser.parse_args()
    device, chosen = options.device, dict(checks())
    if unknown := set(options.only or ()) - chosen.keys():
        parser.error(f"there is no check {sorted(unknown)}; there are {list(chosen)}")
    if device != "cpu" and not torch.cuda.is_available():
        print(f"There is no GPU that torch {torch.__version__} can use, so nothing was checked.")
        return 2
    logging.getLogger("reidbench").setLevel(logging.WARNING)
    hardware = "The CPU stands in, so NO GPU PATH IS CHECKED"
    if device != "cpu":
        hardware = f"{torch.cuda.device_count()} × {torch.cuda.get_device_name(device)}"
    print(f"{hardware}; torch {torch.__version__}, Python {platform.python_version()}, {platform.system()}\n")
    print("| Check | Result | Against the CPU | Seconds |\n|---|---|---|---:|", flush=True)
    started, results = time.monotonic(), []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["REIDBENCH_CACHE"] = str(Path(folder, "cache"))
        for name in options.only or chosen:
            begun = time.monotonic()
            late = begun - started > SECONDS
            result, detail = ("**failed**", "out of time") if late else outcome(chosen[name], device)
            print(f"| {name} | {result} | {detail} | {time.monotonic() - begun:.1f} |", flush=True)
            results.append(result)
        os.chdir(Path(__file__).parent)  # so that the folder can be removed
    return 1 if "**failed**" in results else 0


if __name__ == "__main__":
    sys.exit(main())
