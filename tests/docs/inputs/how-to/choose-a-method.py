from itertools import product
from pathlib import Path

import built

PROMISE = """
assert len(list(Path("results").glob("*.later.*.json"))) == 3
assert Path("hall.safetensors.private").exists()
"""


def make(patch):
    rows = ["path,identity,modality,split,pair,time"]
    for person, second, modality in product(range(12), (0, 2), ("visible", "infrared")):
        pair, split = f"{person}-{second}", "test" if person < 10 else "train"
        built.picture(Path("hall", modality, f"{pair}.png"), 3 * person + second, modality)
        rows.append(f"{modality}/{pair}.png,{person},{modality},{split},{pair},{second}")
    Path("hall/manifest.csv").write_text("\n".join(rows))
