"""Made-up stand-ins for what readers are expected to have. The files under inputs/ choose among them."""

import hashlib
import shutil
from pathlib import Path

import numpy as np

import built
import reidbench
from drawn import background_folder, yolo_folder
from figures import save_figure
from reidbench.data.io.download import Remote

CENTIKELVIN = '{"format": 1, "infrared_scale": 0.01, "infrared_offset": -273.15}'


def people(name, first=0):
    """A manifest of four people to train on and four to test on."""
    rows = []
    for number in range(first, first + 8):
        for take in range(2):
            for modality in ("visible", "infrared"):
                path, split = f"{modality}/{number}/{take}.png", ("train", "test")[number % 2]
                built.picture(Path(name, path), number, f"{modality}{take}")
                rows.append([path, number, modality, take, split, f"{number}_{take}", ""])
    built.write_rows(Path(name, "manifest.csv"), rows)


def radiometric_people(name):
    people(name)
    for path in Path(name, "infrared").rglob("*.png"):
        built.save(path, 28_500 + 5 * built.pattern(path.as_posix()).astype("u2"))


def pictures(*names):
    """A name that ends in a slash is a folder of two people."""
    for name in names:
        for path in [f"{name}{person}/1.png" for person in "ab"] if name.endswith("/") else [name]:
            save_figure(path, path, mode="RGB")


def clip(visible, infrared, tracks):
    for name in (visible, infrared):
        built.video(Path(f"{name}.avi")).rename(name)
    lines = (f"{frame},{person},{20 + 20 * person},20,40,80\n" for frame in range(1, 7) for person in (1, 2))
    Path(tracks).write_text("".join(lines))


def street():
    for seed, name in enumerate(("train", "more", "test_a", "test_b")):
        yolo_folder(Path("street", name), frames=1, seed=seed)
    background_folder(Path("street/backgrounds"))


def mirror(folder):
    """A local folder in place of a download."""
    files = {path.relative_to(folder).as_posix(): path for path in Path(folder).rglob("*.*")}
    return Remote(
        folder, {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in files.items()}
    )


def m3svd(patch):
    Path("mirror-tracks").mkdir()
    clip("mirror/visible/clip.mp4", "mirror/infrared/clip.mp4", "mirror-tracks/clip.txt")
    patch("reidbench.video.m3svd.VIDEOS", mirror("mirror"))
    patch("reidbench.video.m3svd.TRACKS", Path("mirror-tracks"))


def sysu_without_its_draws(patch):
    Path("mirror").mkdir()
    shutil.move(built.sysu(Path("SYSU-MM01")) / "rand_perm_cam.mat", "mirror")
    patch("reidbench.data.layouts.sysu.SPLIT_FILES", mirror("mirror"))


def features():
    rng, arrays = np.random.default_rng(0), {}
    for side, camera in (("query", 3), ("gallery", 1)):
        arrays[f"{side}_features"] = rng.normal(size=(12, 8))
        arrays |= {f"{side}_ids": np.arange(12) % 4, f"{side}_cameras": np.full(12, camera)}
    np.savez("features.npz", **arrays)


def boards():
    Path("my-suite.toml").write_text('format = 1\nmethods = ["hog"]\nprotocols = ["single-shot"]')
    reidbench.run("hog", "multi-shot", out="leaderboards/records")
    reidbench.leaderboard()
    Path("results").mkdir()
    for name, cell in (("A", 4), ("B", 32)):
        record = reidbench.run("hog", "multi-shot", set={"cell": cell}).record
        Path(f"results/{name}.json").write_text(record.model_dump_json(), encoding="utf-8")
