from pathlib import Path

import built

PROMISE = """
assert len(list(Path("results").glob("*.later.*.json"))) == 3
assert Path("hall.safetensors.private").exists()
"""


def make(patch):
    rows = ["path,identity,modality,split,pair,time"]
    for person in range(12):
        for second in (0, 2):
            for modality in ("visible", "infrared"):
                built.picture(
                    Path("hall", path := f"{modality}/{person}-{second}.png"), 3 * person + second, modality
                )
                rows.append(
                    f"{path},{person},{modality},{'test' if person < 10 else 'train'},{person}-{second},{second}"
                )
    Path("hall/manifest.csv").write_text("\n".join(rows))
