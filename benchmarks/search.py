"""Measure searches of video.

    python benchmarks/search.py m3svd FOLDER [--method NAME] [--weights FILE]

Look for each labelled colour crop of M3SVD in its thermal videos. FOLDER has visible/, infrared/ and tracks/.

    python benchmarks/search.py long MINUTES...

The time and memory of a first and a second search, in made-up footage where someone enters every 3 seconds.
"""

import argparse
import logging
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from timing import best_of

import reidbench
from reidbench.data.io.raster import save_pixels
from reidbench.tasks.search.results import Match
from reidbench.video.boxes import Box, iou
from reidbench.video.crop import crop_of, with_frames
from reidbench.video.read import open_footage
from reidbench.video.track_formats import read_mot

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
import walkers
from figures import save_figure

LEAST_IOU = 0.3  # thermal boxes are tighter than the labels, which come from the colour video


def is_right(match: Match, clip: str, labels: list[Box]) -> bool:
    """Whether the match's box is on the person, where the labels of the nearest frames put them."""
    assert match.box and match.frame
    corners = np.array([box.corners for box in labels])
    frames = [box.frame for box in labels]
    labelled = [[np.interp(match.frame, frames, side) for side in corners.T]]
    overlap = iou(np.array([Box(0, 0, *match.box).corners]), np.array(labelled)).item()
    return Path(match.match).stem == clip and overlap >= LEAST_IOU


def m3svd(folder: Path, method: str, weights: Path | None, scratch: Path) -> None:
    people, owners = defaultdict(list), {}
    for tracks in sorted(folder.glob("tracks/*.txt")):
        footage = open_footage(folder / "visible" / f"{tracks.stem}.mp4")
        for box, pixels in with_frames(footage, read_mot(tracks).boxes):
            path = scratch / f"{tracks.stem}_{box.track}_{box.frame}.png"
            save_pixels(path, crop_of(pixels, box))
            owners[path.as_posix()] = tracks.stem, box.track
            people[tracks.stem, box.track].append(box)

    def search(probes: object, top: int = 10) -> list[Match]:
        return reidbench.search(method, probes, folder / "infrared", weights=weights, top=top)

    ranks = defaultdict(lambda: np.inf)
    for match in (matches := search(scratch, 1000)):
        if is_right(match, owners[match.probe][0], people[owners[match.probe]]):
            ranks[match.probe] = min(ranks[match.probe], match.rank)
    print(f"{len(owners)} probes of {len(people)} people, and {matches[-1].rank} tracks")
    for k in (1, 5):
        by_person = [np.mean([ranks[p] <= k for p in owners if owners[p] == person]) for person in people]
        print(f"Rank-{k}, as a mean over people: {np.mean(by_person):.1%}")
    print(f"A later probe takes {best_of(3, lambda: search(min(owners))):.2f} s")


LONG_SEARCH = """
import sys, time, reidbench, fake_detector, unittest.mock
fake_detector.use_fake_detector(lambda name, value: unittest.mock.patch(name, value).start())
started = time.perf_counter()
reidbench.search("hog", "probe.png", "long_ir.avi", picture="found.png")
print(time.perf_counter() - started, open("/proc/self/status").read())
"""


def long(minutes: float, scratch: Path) -> None:
    os.chdir(scratch)
    frames = round(minutes * 60 * walkers.RATE)
    entering = range(1, frames, 3 * walkers.RATE)
    crowd = [walkers.Walker(walkers.RED, 10, 3, frames=range(first, first + 66)) for first in entering]
    walkers.film("long", crowd, frames)
    save_figure("probe.png", "someone")
    environment = os.environ | {"REIDBENCH_CACHE": f"cache-{minutes}", "PYTHONPATH": sys.path[0]}
    for which in ("first", "second"):
        said = subprocess.check_output([sys.executable, "-c", LONG_SEARCH], env=environment, text=True)
        peak = int(re.search(r"VmHWM:\s*(\d+)", said)[1]) >> 10
        print(
            f"{minutes:g} min, {len(crowd)} people, {which} search: {float(said.split()[0]):.1f} s, {peak} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    real = commands.add_parser("m3svd")
    real.add_argument("folder", type=Path)
    real.add_argument("--method", default="hog")
    real.add_argument("--weights", type=Path)
    commands.add_parser("long").add_argument("minutes", type=float, nargs="+")
    options = parser.parse_args()
    logging.getLogger("reidbench").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        if options.command == "m3svd":
            m3svd(options.folder, options.method, options.weights, Path(scratch))
        else:
            for minutes in options.minutes:
                long(minutes, Path(scratch))


main()
