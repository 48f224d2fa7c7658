"""How surely and how cheaply copied images are found: python benchmarks/leaks.py MANIFEST..."""

import io
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import PIL.Image

from reidbench.data.dataset import Dataset
from reidbench.data.fingerprints import (
    LOOKALIKE_COSINE,
    Fingerprints,
    Summary,
    prints_of,
    unit_sketches,
)
from reidbench.data.image import Image
from reidbench.data.leaks import check_own_splits
from reidbench.data.open import open_dataset

COPIES = [(95, 1.0), (85, 1.0), (75, 1.0), (60, 1.0), (75, 2.0), (75, 0.5)]  # JPEG quality, scale
TRAIN_IMAGES, TEST_IMAGES = 34_000, 11_000


def in_split(data: Dataset, *splits: str) -> list[int]:
    return [index for index, entry in enumerate(data.entries) if entry.split in splits]


def compressed(image: Image, quality: int, scale: float) -> Image:
    is_visible = image.modality == "visible"
    levels = image.pixels
    if not is_visible:  # °C span their own range, since clipping them would make another picture
        spread = (levels - levels.min()) / np.ptp(levels) if image.calibrated else levels
        levels = np.rint(spread * 255).astype(np.uint8)
    picture, file = PIL.Image.fromarray(levels), io.BytesIO()
    picture.resize([max(1, round(side * scale)) for side in picture.size]).save(file, "JPEG", quality=quality)
    pixels = np.asarray(PIL.Image.open(file))
    return Image(pixels if is_visible else pixels.astype(np.float32) / 255, image.modality)


def margins(source: str) -> None:
    data = open_dataset(source, {})
    test = in_split(data, "test")
    seen, tested = (
        unit_sketches(prints_of(data, side).sketches) for side in (in_split(data, "train", "val"), test)
    )
    mirrored = tested * np.resize([1, -1], tested.shape[1])
    highest = max((side @ seen.T).max() for side in (tested, mirrored))
    print(f"{source}: highest cosine between splits, mirrored or not, {highest:.3f}")
    images = [data.reader.image(data.entries[index]) for index in test[:1200]]
    for quality, scale in COPIES:
        again = unit_sketches(
            Fingerprints.stacked([Summary.of(compressed(image, quality, scale)) for image in images]).sketches
        )
        found = (again * tested[: len(images)]).sum(axis=1) >= LOOKALIKE_COSINE
        print(f"  quality {quality}, scale {scale}: {found.mean():.1%} of {len(images)} found")


def cost(folder: Path) -> None:
    random, rows = np.random.default_rng(0), ["path,identity,modality,split"]
    for number in range(TRAIN_IMAGES + TEST_IMAGES):
        blobs = PIL.Image.fromarray(random.integers(0, 256, (16, 8, 3), np.uint8))
        blobs.resize((64, 128), PIL.Image.Resampling.BILINEAR).save(folder / f"{number}.jpg")
        rows.append(f"{number}.jpg,{number // 100},visible,{'train' if number < TRAIN_IMAGES else 'test'}")
    (folder / "manifest.csv").write_text("\n".join(rows), encoding="utf-8")
    for cache in ("cold", "warm"):
        data = open_dataset(folder, {})
        _ = data.content_keys  # every run needs these
        started = time.process_time()
        check_own_splits(data, in_split(data, "train"), in_split(data, "test"), allow_lookalikes=False)
        print(f"{len(data.entries):,} images, {cache}: {time.process_time() - started:.1f} CPU seconds")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["REIDBENCH_CACHE"] = str(Path(scratch, "cache"))
        for source in sys.argv[1:]:
            margins(source)
        cost(Path(scratch))
