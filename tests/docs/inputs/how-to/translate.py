from pathlib import Path

import numpy as np
import PIL.Image
from readers_files import CENTIKELVIN, pictures, radiometric_people


def make(patch):
    radiometric_people("my-pairs")
    Path("my-pairs/manifest.reidbench.json").write_text(CENTIKELVIN)
    pictures("photos/")
    rng = np.random.default_rng(0)
    folders = {"vi": (48, 64, 3), "ir": (48, 64)}
    frames = {f"MSRS/{split}/{name}": shape for split in ("train", "test") for name, shape in folders.items()}
    for folder, shape in (frames | {"colour-yolo/images": folders["vi"]}).items():
        Path(folder).mkdir(parents=True)
        PIL.Image.fromarray(rng.integers(256, size=shape, dtype=np.uint8)).save(f"{folder}/00001D.png")
    Path("colour-yolo/labels").mkdir()
    Path("colour-yolo/labels/00001D.txt").write_text("0 0.5 0.5 0.1 0.4")
