"""Inputs of any size, from a seed of the simulator that no preset was tuned on."""

import sys
from collections.abc import Iterable
from functools import cache
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

import reidbench
from reidbench.data.dataset import Entry
from reidbench.data.manifest import write_manifest
from reidbench.data.open import open_dataset
from reidbench.runs.record import Record

SEED = 7
PAIRS_EACH = 8
_FRAME = (640, 480)
_POOL = 480  # pairs that are drawn; larger sets repeat them


@cache
def _pool() -> list[tuple[np.ndarray, np.ndarray]]:
    options = {"identities": _POOL // PAIRS_EACH, "seed": SEED, "train_identities": 0, "val_identities": 0}
    data = open_dataset("simulator", options)
    lit = [entry for entry in data.entries if entry.camera not in data.dark_cameras][: 2 * _POOL]
    images = [data.reader.image(entry) for entry in lit]
    return [
        (colour.pixels[..., ::-1], (heat.grey().clip(0, 1) * 255).astype("u1"))
        for colour, heat in zip(images[::2], images[1::2], strict=True)
    ]


def people(folder: Path, images: int, splits: tuple[str, ...] = ("test",), filmed: bool = False) -> None:
    """JPEGs in MODALITY/IDENTITY/ folders, and a manifest. The identities go to the splits by turns.

    A split repeats its own share of the pool, with another mark in the corner each time.
    With `filmed`, each person passes one camera for 7 s, and another person arrives every second.
    """
    entries, share = [], _POOL // len(splits)
    for pair in range(images // 2):
        identity, take = divmod(pair, PAIRS_EACH)
        place, split = divmod(identity, len(splits))
        repeat, drawn = divmod(place * PAIRS_EACH + take, share)
        for modality, pixels in zip(("visible", "infrared"), _pool()[split * share + drawn], strict=True):
            marked, path = pixels.copy(), f"{modality}/{identity:05d}/{take}.jpg"
            marked[:4, :4], marked[:4, 4:8] = 16 * (repeat % 16), 16 * (repeat // 16)
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / path), marked)
            entry = Entry(path, f"{identity:05d}", modality, str(take % 4), splits[split], f"p{pair}")
            entries.append(entry._replace(camera="0", track="0", time=identity + take) if filmed else entry)
    write_manifest(folder, entries, {})


def _clustered(ids: np.ndarray, dimensions: int, noise: float = 2.5) -> np.ndarray:
    """The noise should leave many matches misranked, since perfect ranks are the quickest to count."""
    random = np.random.default_rng(SEED + 1)
    vectors = random.standard_normal((ids.max() + 1, dimensions), np.float32)[ids]
    return vectors + noise * random.standard_normal(vectors.shape, np.float32)


def sysu_pool(path: Path, identities: int) -> None:
    """18 images of each identity in each of SYSU-MM01's cameras, with 2,048 dimensions."""
    rows = list(product(range(1, identities + 1), range(1, 7), range(1, 19)))
    paths = [f"cam{camera}/{identity:04d}/{number:04d}.jpg" for identity, camera, number in rows]
    np.savez(path, features=_clustered(np.array(rows)[:, 0], 2048, 3.6), paths=paths)


def _labelled_pool(identities: int, frames: int, noise: float) -> dict[str, np.ndarray]:
    ids, cameras, index = np.array(
        list(product(range(1, identities + 1), range(1, 5), range(1, frames + 1)))
    ).T
    labels = {"ids": ids, "cameras": cameras, "index": index}
    return labels | {
        "features": _clustered(ids, 512, noise),
        "modalities": np.where(cameras < 3, "visible", "infrared"),
    }


def image_pool(path: Path, identities: int) -> None:
    """Four images of each identity in each of two colour and two thermal cameras."""
    np.savez(path, **_labelled_pool(identities, 4, 2.5))


def track_pool(path: Path, identities: int) -> None:
    """A track of six frames for each identity in each of two colour and two thermal cameras."""
    pool = _labelled_pool(identities, 6, 5.5)
    np.savez(path, **pool, tracks=4 * pool["ids"] + pool["cameras"])


def features(path: Path, queries: int, gallery: int) -> None:
    random = np.random.default_rng(SEED)
    ids = random.integers(max(10, gallery // 20), size=queries + gallery)
    columns = {"features": _clustered(ids, 512), "ids": ids, "cameras": random.integers(1, 7, len(ids))}
    sides = {"query": slice(queries), "gallery": slice(queries, None)}
    np.savez(
        path,
        **{f"{side}_{name}": column[at] for side, at in sides.items() for name, column in columns.items()},
    )


def scenes(folder: Path, pairs: int) -> None:
    """Aligned 640×480 frames in `vi/` and `ir/`, and another program's guesses at the latter in `drawn/`."""
    scene = _scene()
    for number in range(pairs):
        colour = np.roll(scene, (number, 3 * number), axis=(0, 1))
        for name, pixels in (("vi", colour), ("ir", colour[..., 1]), ("drawn", colour.mean(axis=2))):
            (folder / name).mkdir(exist_ok=True)
            cv2.imwrite(str(folder / name / f"{number:05d}.png"), pixels.astype("u1"))
    reidbench.import_data(folder / "vi", folder / "ir", pairs="name", out=folder / "data")


def _write_video(path: Path, frames: Iterable[np.ndarray], rate: int) -> None:
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, _FRAME)
    for frame in frames:
        video.write(cv2.resize(frame if frame.ndim == 3 else cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR), _FRAME))
    video.release()


def _scene() -> np.ndarray:
    noise = np.random.default_rng(SEED).integers(256, size=(*_FRAME[::-1], 3), dtype="u1")
    return cv2.GaussianBlur(noise, (0, 0), 3)


def videos(folder: Path, frames: int) -> None:
    """A pair with the same view and clock, points that say so, and four tracked boxes in every frame."""
    for name, picture in (("visible", _scene()), ("infrared", _scene()[..., 1])):
        _write_video(folder / f"{name}.mp4", (np.roll(picture, n, axis=1) for n in range(frames)), 25)
    points = "".join(f"{x},{y},{x},{y}\n" for x, y in product((40, 600), (40, 440)))
    (folder / "points.csv").write_text("visible_x,visible_y,infrared_x,infrared_y\n" + points)
    lines = [
        f"{frame + 1},{4 * (frame // 100) + track + 1},{40 + 120 * track + frame % 100},150,60,150\n"
        for frame in range(frames)
        for track in range(4)
    ]
    (folder / "tracks.txt").write_text("".join(lines))


def rig(folder: Path, seconds: int) -> None:
    """Three tracked walkers. The thermal camera has a narrower view and a lower rate, and starts late."""
    sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
    import rig

    view = rig.view(zoom=1.15, shift=(6, -4), size=rig.SIZE)
    thermal = rig.thermal(view, rig.SIZE, lambda time: time + 0.6, seconds - 1, 9, seed=SEED, cast=SEED)
    visible = rig.visible(seconds, 25, seed=SEED, cast=SEED)
    _write_video(folder / "visible.mp4", map(visible.draw, visible.times), 25)
    _write_video(folder / "infrared.mp4", map(thermal.draw, thermal.times), 9)
    lines = [
        f"{frame},{track},{x - 25:.0f},{y - 60:.0f},50,120\n"
        for frame, time in enumerate(visible.times, 1)
        for track, (x, y) in enumerate(rig.places(time, SEED) * _FRAME / rig.SIZE, 1)
    ]
    (folder / "tracks.txt").write_text("".join(lines))


def street_video(path: Path, seconds: int) -> None:
    """A colour video in which three simulated people sway about, each in a lane of their own."""
    data = open_dataset(
        "simulator", {"identities": 3, "seed": SEED, "train_identities": 0, "val_identities": 0}
    )
    lit = [e for e in data.entries if e.modality == "visible" and e.camera not in data.dark_cameras]
    figures = [
        (
            cv2.resize(data.reader.image(person).pixels[..., ::-1], (96, 192)),
            cv2.resize(data.reader.mask(person), (96, 192)),
        )
        for person in {entry.identity: entry for entry in lit}.values()
    ]
    scene = _scene()

    def frame(time: float) -> np.ndarray:
        picture = scene.copy()
        for lane, (pixels, mask) in enumerate(figures):
            left, top = round(60 + 210 * lane + 50 * np.sin(time + lane)), 120 + 40 * lane
            picture[top : top + 192, left : left + 96][mask > 0] = pixels[mask > 0]
        return picture

    _write_video(path, map(frame, np.arange(24 * seconds) / 24), 24)


def street(folder: Path, frames: int, seed: int = SEED) -> None:
    """A YOLO folder of 384×288 frames with three simulated people each, and some backgrounds."""
    random = np.random.default_rng(seed)
    data = open_dataset(
        "simulator", {"identities": 20, "seed": seed, "train_identities": 0, "val_identities": 0}
    )
    thermal = [entry for entry in data.entries if entry.modality == "infrared"]
    for name in ("images", "labels", "../backgrounds"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for number in range(frames):
        frame, lines = cv2.GaussianBlur(random.normal(60, 30, (288, 384)), (0, 0), 3), []
        cv2.imwrite(str(folder / f"../backgrounds/{number % 20}.jpg"), frame.astype("u1"))
        for lane in range(3):
            entry, top = thermal[random.integers(len(thermal))], random.integers(40, 220)
            height, left = 16 + top // 5, 128 * lane + random.integers(90)
            person = data.reader.mask(entry).clip(0, 1) * (60 + 120 * data.reader.image(entry).grey())
            width = height // 2
            frame[top : top + height, left : left + width] += cv2.resize(person, (width, height))
            box = np.array([left + width / 2, top + height / 2, width, height]) / [384, 288, 384, 288]
            lines.append([0, *box])
        cv2.imwrite(str(folder / f"images/{number}.jpg"), frame.clip(0, 255).astype("u1"))
        np.savetxt(folder / f"labels/{number}.txt", lines)


@cache
def _hog_record(identities: int, cell: int) -> Record:
    options = {"identities": identities, "pairs": 4 * identities, "seed": SEED}
    return reidbench.run("hog", "multi-shot", data_options=options, set={"cell": cell}).record


def records(folder: Path, count: int, identities: int) -> None:
    """Two runs under many names, 20 to a board. Beside each is its ranks as CSV, for the plain version."""
    for number in range(count):
        record = _hog_record(identities, 8 + 8 * (number % 2))
        method = record.method.model_copy(update={"name": f"method-{number}"})
        path = folder / "records" / f"board{number // 20}" / f"{number}.json"
        _save_with_ranks(record.model_copy(update={"method": method}), path)


def ablation(folder: Path, identities: int) -> None:
    """Records of three values of a parameter with three seeds each, and their ranks as CSV."""
    people(folder / "data", 2 * PAIRS_EACH * identities)
    for cell, seed in product((8, 16, 32), range(3)):
        result = reidbench.run(
            "hog", "multi-shot", folder / "data", set={"cell": cell}, seed=seed, out="runs"
        )
        _save_with_ranks(result.record, folder / "records" / f"{cell}.{seed}.json")


def _save_with_ranks(record: Record, path: Path) -> None:
    record.save(path)
    ranks = [{"identity": trial.identities, "rank": trial.identity_ranks} for trial in record.scores.trials]
    pd.concat(map(pd.DataFrame, ranks)).to_csv(path.with_suffix(".csv"), index=False)
