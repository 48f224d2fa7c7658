"""Score a method on a data set."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from plain.common import MATCHES_SHOWN, drawn_images, draws, multi_shot, plot, sheet, trained_model


def _hog_vectors(folder: str, table: Any, used: Any) -> np.ndarray:
    import PIL.Image
    from skimage.feature import hog

    vectors = np.zeros((len(table), 3780), np.float32)
    for row in used:
        vectors[row] = hog(
            np.asarray(PIL.Image.open(f"{folder}/{table.path[row]}").convert("L")), 9, (8, 8), (2, 2)
        )
    return vectors


def run_hog(folder: str) -> None:
    import pandas as pd

    table = pd.read_csv(f"{folder}/manifest.csv")
    vectors = _hog_vectors(folder, table, drawn_images(trials := draws(table)))
    squares = (vectors**2).sum(axis=1)
    hits = multi_shot(trials, lambda a, b: squares[a, None] + squares[b] - 2 * vectors[a] @ vectors[b].T)
    plot(hits, "out.png")
    sheet([f"{folder}/{path}" for path in table.path[:MATCHES_SHOWN]], 13)


def run_later(folder: str) -> None:
    """Twenty trials. Each probe ranks the mean vectors of what is left of the thermal tracks 2 s after it."""
    import pandas as pd

    table, hits = pd.read_csv(f"{folder}/manifest.csv"), []
    vectors, thermal = _hog_vectors(folder, table, table.index), table[table.modality == "infrared"]
    ends = table.groupby("identity").time.transform("max")
    early = table[(table.modality == "visible") & (table.time + 2 <= ends)]
    probes = pd.concat(early.groupby("identity").sample(random_state=trial) for trial in range(20))
    for time, together in probes.groupby("time"):
        later = thermal[thermal.time >= time + 2]
        people, starts, counts = np.unique(later.identity, return_index=True, return_counts=True)
        tracks = np.add.reduceat(vectors[later.index], starts) / counts[:, None].astype(np.float32)
        distances = (tracks**2).sum(axis=1) - 2 * vectors[together.index] @ tracks.T
        hits += list(people[np.argsort(distances, axis=1)[:, 0]] == together.identity)
    plot([np.mean(hits)], "out.png")
    sheet([f"{folder}/{path}" for path in table.path[:MATCHES_SHOWN]], 13)


def run_thermalgan(options: dict[str, int], weights: str) -> None:
    """One image at a time, and equation 3 one pair at a time."""
    from functools import cache
    from itertools import product

    import pandas as pd

    from reidbench.data.open import open_dataset

    sys.path.append(str(Path(__file__).parents[3] / "tests" / "plugins"))
    import plain_matching

    method, data = trained_model("thermalgan", weights), open_dataset("simulator", options)
    table = pd.DataFrame(data.entries).query("split == 'test'")
    table = table[(table.modality == "infrared") | ~table.camera.isin(data.dark_cameras)]

    @cache
    def variants(index: int) -> Any:
        return plain_matching.variants_of(method.describe([data.reader.image(data.entries[index])])[0])

    @cache
    def distance(probe: int, match: int) -> float:
        pairs = product(variants(probe), variants(match))
        return min(plain_matching.pair_distance(*pair, method.beta, method.blobs) for pair in pairs)

    plot(
        multi_shot(draws(table), lambda rows, columns: [[distance(a, b) for b in columns] for a in rows]),
        "out.png",
    )
    sheet([data.reader.image(data.entries[index]).pixels for index in table.index[:MATCHES_SHOWN]], 13)


def suite(cells: int, options: list[str]) -> None:
    """A shell loop over `reidbench run`."""
    for cell in range(cells):
        command = [
            "run",
            "--method",
            "hog",
            "--protocol",
            "multi-shot",
            "--set",
            f"cell={8 + cell}",
            *options,
        ]
        subprocess.run([sys.executable, "-m", "reidbench", *command, "--out", "out"], check=True)
