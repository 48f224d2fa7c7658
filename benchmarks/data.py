"""Time opening and fingerprinting a large data set, and HOG from files to features.

python benchmarks/data.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import PIL.Image
from skimage.feature import hog
from timing import best_of

from reidbench.data.dataset import Entry
from reidbench.data.digests import SETTLED_SECONDS
from reidbench.data.export import write_manifest
from reidbench.data.open import open_dataset
from reidbench.threads import core_count, thread_map
from reidbench_plugins.hog import Hog

MANY_IMAGES = 45_000
HOG_IMAGES = 1_000
BATCH = 250


def build(folder: Path) -> None:
    """Simulated 128×64 JPEGs in SYSU-MM01's layout, repeated to its size, with a manifest beside them."""
    source = open_dataset(
        "simulator", {"identities": 10, "pairs": 50, "train_identities": 0, "val_identities": 0}
    )
    pictures = []
    for entry in source.entries:
        image = source.reader.image(entry)
        pixels = image.pixels if entry.modality == "visible" else (image.grey().clip(0, 1) * 255).astype("u1")
        PIL.Image.fromarray(pixels).convert("RGB").save(folder / "picture.jpg", quality=90)
        pictures.append((folder / "picture.jpg").read_bytes())
    entries = []
    for number in range(MANY_IMAGES):
        modality = source.entries[number % len(pictures)].modality
        identity, camera = f"{number // 90:04d}", "1" if modality == "visible" else "3"
        entries.append(
            Entry(f"sysu/cam{camera}/{identity}/{number % 90:04d}.jpg", identity, modality, camera)
        )
        (folder / entries[-1].path).parent.mkdir(parents=True, exist_ok=True)
        (folder / entries[-1].path).write_bytes(pictures[number % len(pictures)])
    write_manifest(folder, entries, {})
    (folder / "sysu" / "exp").mkdir()
    for split, identities in (("train", range(300)), ("val", range(300, 400)), ("test", range(400, 500))):
        (folder / "sysu" / "exp" / f"{split}_id.txt").write_text(",".join(map(str, identities)))
    time.sleep(SETTLED_SECONDS)


def time_opening(source: Path) -> None:
    """In new processes, with Python's start and the imports included."""
    code = "import sys; from reidbench.data.open import open_dataset; open_dataset(sys.argv[1]).fingerprint"
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code, source], check=True)
    first = time.perf_counter() - start
    again = best_of(3, lambda: subprocess.run([sys.executable, "-c", code, source], check=True))
    print(
        f"Open and fingerprint {MANY_IMAGES:,} images, {source.name}: {first:.2f} s, unchanged {again:.2f} s"
    )


def time_hog(folder: Path) -> None:
    dataset, method = open_dataset(folder), Hog()
    entries = dataset.entries[:HOG_IMAGES]

    def ours() -> None:
        for start in range(0, HOG_IMAGES, BATCH):
            method.embed(thread_map(dataset.reader.image, entries[start : start + BATCH]))

    def plain() -> None:
        for entry in entries:
            with PIL.Image.open(folder / entry.path) as picture:
                hog(np.asarray(picture.convert("L").resize((64, 128))), 9, (8, 8), (2, 2), "L2-Hys")

    fast, slow = (best_of(3, work) / HOG_IMAGES * 1000 for work in (ours, plain))
    print(
        f"HOG from files on {core_count()} cores: {fast:.2f} ms an image; "
        f"Pillow and scikit-image: {slow:.2f} ms ({slow / fast:.1f} times as long)"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["REIDBENCH_CACHE"] = str(folder / "cache")
        build(folder)
        time_opening(folder / "manifest.csv")
        time_opening(folder / "sysu")
        time_hog(folder)


if __name__ == "__main__":
    main()
