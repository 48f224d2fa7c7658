"""Check, import and simulate data."""

import hashlib
from pathlib import Path

import numpy as np

from plain.common import draws, sheet, unit

_CONTACTS_SHOWN = 24


def check_data(folder: str) -> None:
    """Faulty labels, blank, repeated and leaked pictures, and whether a trial can be drawn."""
    import cv2
    import pandas as pd
    import PIL.Image

    table, rows, thumbnails = pd.read_csv(f"{folder}/manifest.csv"), [], []
    for path in table.path:
        pixels = np.asarray(PIL.Image.open(f"{folder}/{path}"))
        rows.append((hashlib.sha1(pixels).digest(), pixels.min(), pixels.max()))
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels
        thumbnails.append(cv2.resize(grey, (8, 16), interpolation=cv2.INTER_AREA).ravel())
    table[["hash", "low", "high"]] = rows
    print(table.hash.duplicated().sum(), table.path.duplicated().sum(), (table.low == table.high).sum())
    print(table.groupby("identity").split.nunique().max(), table.groupby("pair").identity.nunique().max())
    print(table.groupby(["split", "camera", "modality"]).identity.agg(["size", "nunique"]))

    vectors, tested = np.array(thumbnails, np.float32), (table.split == "test").to_numpy()
    vectors = unit(vectors - vectors.mean(axis=1, keepdims=True))
    blocks, seen = np.array_split(vectors[tested], len(table) // 500 + 1), vectors[~tested]
    print(sum(((block @ seen.T).max(axis=1) > 0.98).sum() for block in blocks))

    print(len(draws(table[tested], 1)[0][0]))
    sheet([f"{folder}/{path}" for path in table.path[:_CONTACTS_SHOWN]], 8)


def import_folders(folder: str) -> None:
    import pandas as pd

    paths = sorted(Path(folder).glob("*/*/*.jpg"))
    rows = [(path, path.parts[-2], path.parts[-3], f"{path.parts[-2]}/{path.stem}") for path in paths]
    pd.DataFrame(rows, columns=["path", "identity", "modality", "pair"]).to_csv("out.csv")


def import_videos() -> None:
    import cv2
    import pandas as pd

    Path("out").mkdir()
    videos = {name: cv2.VideoCapture(f"{name}.mp4") for name in ("visible", "infrared")}
    for frame, boxes in pd.read_csv("tracks.txt", header=None).groupby(0):
        for name, video in videos.items():
            picture = video.read()[1]
            for _, track, left, top, width, height in boxes.to_numpy():
                x, y, reach = left + width // 2, top + height // 2, int(0.55 * height)  # the same window
                window = picture[y - reach : y + reach, x - reach // 2 : x + reach // 2]
                crop = cv2.resize(window, (64, 128), interpolation=cv2.INTER_AREA)
                cv2.imwrite(f"out/{name}_{track}_{frame}.png", crop if name == "visible" else crop[..., 0])


def simulate(options: dict[str, int]) -> None:
    import PIL.Image

    from reidbench.data.open import open_dataset

    Path("out").mkdir()
    data = open_dataset("simulator", options)
    for number, entry in enumerate(data.entries):
        if entry.modality == "visible":
            PIL.Image.fromarray(data.reader.image(entry).pixels).save(f"out/{number}.png")
            PIL.Image.fromarray(data.reader.mask(entry)).save(f"out/{number}.mask.png")
        else:
            np.save(f"out/{number}.npy", data.reader.image(entry).pixels)
