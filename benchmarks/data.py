"""CPU time and peak memory of opening large data sets, and of HOG from files to features. Linux only.

python benchmarks/data.py [IMAGES]...
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from timeit import repeat

import numpy as np
import PIL.Image
from skimage.feature import hog

from reidbench.data.dataset import Entry
from reidbench.data.manifest import write_manifest
from reidbench.data.open import open_dataset
from reidbench.data.stored import SETTLED_SECONDS, read_images
from reidbench_plugins.hog import Hog

SIZES = (45_000, 450_000)
IMAGES_PER_IDENTITY = 90
HOG_IMAGES = 1_000
BATCH = 250
OPENING = """
import re, sys, time
from reidbench.data.open import open_dataset
open_dataset(sys.argv[1]).fingerprint
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(f"{time.process_time():.2f} s, {peak >> 10} MiB")
"""


def save_pictures(folder: Path) -> list[Path]:
    """Simulated 128×64 JPEGs, visible and infrared by turns."""
    source = open_dataset(
        "simulator", {"identities": 10, "pairs": 50, "train_identities": 0, "val_identities": 0}
    )
    pictures = [folder / f"{number}.jpg" for number in range(len(source.entries))]
    for entry, picture in zip(source.entries, pictures, strict=True):
        image = source.reader.image(entry)
        pixels = image.pixels if entry.modality == "visible" else (image.grey().clip(0, 1) * 255).astype("u1")
        PIL.Image.fromarray(pixels).convert("RGB").save(picture, quality=90)
    return pictures


def linked_entries(folder: Path, pictures: list[Path], images: int) -> Iterator[Entry]:
    for number in range(images):
        person, take = divmod(number, IMAGES_PER_IDENTITY)
        modality, camera = ("infrared", "3") if number % 2 else ("visible", "1")
        path = f"sysu/cam{camera}/{person:04d}/{take:04d}.jpg"
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).hardlink_to(pictures[number % len(pictures)])
        yield Entry(path, f"{person:04d}", modality, camera)


def build(folder: Path, pictures: list[Path], images: int) -> None:
    """Hard links to the pictures in SYSU-MM01's layout, with a manifest beside them."""
    (folder / "sysu" / "exp").mkdir(parents=True)
    write_manifest(folder, linked_entries(folder, pictures, images), {})
    splits = np.array_split(np.arange(images // IMAGES_PER_IDENTITY), 3)
    for split, identities in zip(("train", "val", "test"), splits, strict=True):
        (folder / "sysu" / "exp" / f"{split}_id.txt").write_text(",".join(map(str, identities)))
    time.sleep(SETTLED_SECONDS)


def measure_opening(label: str, source: Path, images: int) -> None:
    """In new processes, with Python's start and the imports included."""
    first, again = (
        subprocess.check_output([sys.executable, "-c", OPENING, source], text=True).strip() for _ in range(2)
    )
    print(f"| {label} | {images:,} | {first} | {again} |")


def measure_hog(folder: Path) -> None:
    dataset, method = open_dataset(folder), Hog()
    entries = dataset.entries[:HOG_IMAGES]

    def ours() -> None:
        for start in range(0, HOG_IMAGES, BATCH):
            method.embed(read_images(dataset.reader, entries[start : start + BATCH]))

    def plain() -> None:
        for entry in entries:
            with PIL.Image.open(folder / entry.path) as picture:
                hog(np.asarray(picture.convert("L").resize((64, 128))), 9, (8, 8), (2, 2), "L2-Hys")

    fast, slow = (
        min(repeat(work, timer=time.process_time, repeat=3, number=1)) / HOG_IMAGES * 1000
        for work in (ours, plain)
    )
    print(f"\nHOG from files: {fast:.2f} ms an image; Pillow and scikit-image: {slow:.2f} ms")


def main(sizes: Sequence[int]) -> None:
    print("| Open and fingerprint | Images | First time | Unchanged |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        os.environ["REIDBENCH_CACHE"] = str(root / "cache")
        pictures = save_pictures(root)
        for images in sizes:
            folder = root / str(images)
            build(folder, pictures, images)
            measure_opening("A manifest", folder / "manifest.csv", images)
            measure_opening("SYSU-MM01's layout", folder / "sysu", images)
        measure_hog(root / str(sizes[0]))


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or SIZES)
