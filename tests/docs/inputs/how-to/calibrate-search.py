from pathlib import Path

import badges
import built

PROMISE = """
from reidbench.runs.weights import Weights

files = [Weights.load(f"{name}.safetensors") for name in ("agw", "agw-new-site", "hog")]
sites = [file.search_calibration.header["data"] for file in files]
assert sites == ["my-people", "new-site", "new-site"]
"""


def site(name, first):
    rows = []
    for number in range(first, first + 12):
        for modality in ("visible", "infrared"):
            built.picture(Path(name, path := f"{modality}/{number}.png"), number, modality)
            rows.append([path, number, modality, 0, "train" if number < first + 2 else "val", "", ""])
    built.write_rows(Path(name, "manifest.csv"), rows)


def make(patch):
    site("my-people", 0)
    site("new-site", 12)
    badges.save(".", 0, "visible", 0).rename("probe.png")
    for person in range(3):
        badges.save("thermal-crops", person, "infrared", 0)
