from pathlib import Path

import numpy as np
import PIL.Image


def make(patch):
    rng, rows = np.random.default_rng(0), ["path,identity,modality,pair"]
    for folder, shape in (("visible", (32, 48, 3)), ("infrared", (32, 48)), ("drawn", (32, 32))):
        Path(folder).mkdir()
        for number in (1, 2):
            PIL.Image.fromarray(rng.integers(256, size=shape, dtype=np.uint8)).save(f"{folder}/{number}.png")
            rows += [f"{folder}/{number}.png,,{folder},{number}"] * (folder != "drawn")
    Path("streets.csv").write_text("\n".join(rows))
