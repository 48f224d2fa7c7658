from pathlib import Path

import numpy as np
import PIL.Image
import pytest


@pytest.fixture
def streets():
    """Eight scenes, of which the last four are for testing. Each has a warm person (class 2) and a cold car.

    The person is red and 100 levels above the road, which is at 40 by day and at 80 by night.
    """
    rows = ["path,identity,modality,camera,split,pair,mask"]
    for folder in ("vi", "ir", "masks"):
        Path(folder).mkdir()
    for number in range(8):
        camera, road = ("day", 40) if number % 2 else ("night", 80)
        mask = np.zeros((64, 96), np.uint8)
        mask[20:44, 7 + 9 * number : 15 + 9 * number], mask[54:, :30] = 2, 1
        colour = np.random.default_rng(number).integers(90, 130, (64, 96, 3), dtype=np.uint8)
        colour[mask == 2] = (250, 0, 0)
        thermal = np.where(mask == 2, road + 100, road).astype(np.uint8)
        for folder, pixels in (("vi", colour), ("ir", thermal), ("masks", mask)):
            PIL.Image.fromarray(pixels).save(f"{folder}/{number}.png")
        labels = f"{camera},{'train' if number < 4 else 'test'},{number},masks/{number}.png"
        rows += [f"vi/{number}.png,,visible,{labels}", f"ir/{number}.png,,infrared,{labels}"]
    Path("streets.csv").write_text("\n".join(rows))
    return "streets.csv"
