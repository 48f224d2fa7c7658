"""Every command that writes. A new one needs only a line in COMMANDS, and its inputs in `make_inputs`."""

import shutil
from pathlib import Path

import numpy as np

from drawn import background_folder, yolo_folder
from figures import save_figure
from walkers import film

TINY = {"identities": 3, "pairs": 12, "train_identities": 2, "val_identities": 0}
DATA = " ".join(f"--data-option {name}={value}" for name, value in TINY.items())
SIZES = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in TINY.items())
SEARCH = "search colour/a --method frail:Thumbnail --picture out/found.png"
VAL = "--data simulator --data-option val_identities=10"
CHOOSE = f"choose-method --data simulator {DATA} --data-option val_identities=10 --protocol paired"
STREET = "street --backgrounds empty"
DETECTOR = " ".join(f"--detector {text}" for text in ("steps=1", "batch=2", "window=32", "pretrained=false"))

# Each runs in a copy of the inputs, and writes under `out`.
COMMANDS = {
    "run": "run --method frail:Centred --protocol paired --data people --out out",
    "train": f"train --method frail:Network {DATA} --out out/weights --overwrite",
    "calibrate-search": f"calibrate-search --method frail:Thumbnail {VAL} --out out/weights --overwrite",
    "choose-method": f"{CHOOSE} --results out/records --out out/weights --overwrite",
    "export": "export --weights network --method frail:Network --out out/model.onnx --overwrite",
    "score": "score seed0.npz seed1.npz --each seed --rule plain --name mine --test-set made-up --out out",
    "suite": "suite suite.toml --out out",
    "search": f"{SEARCH} --gallery thermal --approximate",
    "search video": f"{SEARCH} --gallery hall_ir.avi",
    "leaderboard": "leaderboard out",
    "table": "table cells --plot out/plot.pdf --ranking out/ranking.pdf",
    "new": "new my-method --out out/package",
    "translate apply": "translate apply colour --translator mean-image --weights w --format npy --out out/t",
    "translate bench": f"translate bench --translator mean-image {DATA} --pairs 2 --pixels-only --out out",
    "translate bench outputs": "translate bench --outputs drawn --data people --pixels-only --out out",
    "translate sheet": "translate sheet --weights w --outputs drawn --data people --pairs 2 --out out/a.png",
    "data import": "data import --visible colour --infrared thermal --pairs name --out out/set",
    "data simulate": f"data simulate out/set {SIZES}",
    "augment": f"augment {STREET} --count 2 --set steps=30 --set width=4 --set batch=4 --out out/frames",
    "augment-study": f"augment-study {STREET} --test test --set source=real --repeats 1 {DETECTOR} --out out",
}
SLOW = ("calibrate-search", "export")  # only `make verify` harms these
SUITE = """
format = 1
methods = ["frail:Thumbnail", "frail:Centred"]
protocols = ["paired"]
data = ["people"]
"""


def make_inputs(call):
    """In the current folder. `call` runs a command there."""
    for side, mode in (("colour", "RGB"), ("thermal", "L")):
        for path in (Path(side, person, f"{number}.png") for person in "ab" for number in range(2)):
            save_figure(path, path.as_posix(), size=(16, 32), mode=mode)
    film("hall", frames=18)
    yolo_folder(Path("street"), frames=1)
    yolo_folder(Path("test"), frames=1, seed=1)
    background_folder(Path("empty"))
    for seed in range(2):
        labels = {"query_ids": range(4), "gallery_ids": [0, 0, 1, 2, 3, 3]}
        np.savez(f"seed{seed}.npz", distances=np.random.default_rng(seed).random((4, 6)), **labels)
    Path("suite.toml").write_text(SUITE)
    call(f"data simulate people {SIZES}")
    call(f"train --translator mean-image {DATA} --out w")
    call(f"train --method frail:Network --set steps=1 {DATA} --out network")
    call("translate apply people/colour --weights w --format npy --out drawn")
    for cell in (8, 16):
        call(f"run --method hog --set cell={cell} --protocol paired --data people --out cells")
    # Boards that are one record out of date
    call("suite suite.toml --out later")
    Path("out").mkdir()
    first, second = sorted(Path("later").iterdir())
    shutil.move(first, "out")
    call("leaderboard out")
    shutil.move(second, "out")
