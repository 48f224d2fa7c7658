"""The time that `data import` takes on aligned videos with given tracks, against a plain OpenCV script.

    python benchmarks/video_import.py M3SVD [--minutes 1]

M3SVD is a folder with visible/, infrared/ and tracks/. One clip is timed as it is published, and then played
forwards and backwards for some minutes, as H.264 with a box for each person in every frame. The import has no
option but --tracks, so it checks the alignment and the boxes. Each time is the least of three runs.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from alignment import write_video

from reidbench.video.read import open_footage

CLIP = "0113_1714"
IMPORT = (
    "-m reidbench data import --visible visible.mp4 --infrared infrared.mp4 --tracks tracks.txt --out out"
)
PLAIN = """
import collections, csv, os, cv2
os.mkdir("out")
boxes = collections.defaultdict(list)
for frame, track, *box in csv.reader(open("tracks.txt")):
    boxes[int(frame)].append((track, *map(float, box[:4])))
for side in ("visible", "infrared"):
    video = cv2.VideoCapture(side + ".mp4")
    for frame in range(1, max(boxes) + 1):
        picture = video.read()[1]
        for track, left, top, width, height in boxes.get(frame, ()):
            x, y, reach = int(left + width / 2), int(top + height / 2), int(0.55 * height)
            window = picture[max(y - reach, 0) : y + reach, max(x - reach // 2, 0) : x + reach // 2]
            crop = cv2.resize(window, (64, 128), interpolation=cv2.INTER_CUBIC)
            cv2.imwrite(f"out/{side}_{track}_{frame}.png", crop if side == "visible" else crop[..., 0])
"""


def write_published(root: Path, folder: Path) -> None:
    for side in ("visible", "infrared"):
        shutil.copy(root / side / f"{CLIP}.mp4", folder / f"{side}.mp4")
    shutil.copy(root / "tracks" / f"{CLIP}.txt", folder / "tracks.txt")


def write_long(root: Path, folder: Path, minutes: float) -> None:
    labels = np.loadtxt(root / "tracks" / f"{CLIP}.txt", delimiter=",")
    last = int(labels[:, 0].max())
    shown = np.resize(np.r_[1:last, last:1:-1], round(1800 * minutes))
    for side in ("visible", "infrared"):
        frames = [frame.pixels for frame in open_footage(root / side / f"{CLIP}.mp4").frames()]
        write_video(folder / f"{side}.mp4", (frames[number - 1] for number in shown), 30)
    people = [labels[labels[:, 1] == person] for person in np.unique(labels[:, 1])]
    rows = [
        [frame, person[0, 1], *(np.interp(number, person[:, 0], column) for column in person.T[2:6])]
        for frame, number in enumerate(shown, 1)
        for person in people
        if person[0, 0] <= number <= person[-1, 0]
    ]
    np.savetxt(folder / "tracks.txt", rows, "%g", ",")


def seconds(arguments: list[str], folder: Path) -> np.ndarray:
    """The wall time and the processor time."""
    times = []
    for _ in range(3):
        before, started = os.times(), time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
        times.append((time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4])))
        shutil.rmtree(folder / "out")
    return np.min(times, axis=0)


def compare(name: str, folder: Path) -> None:
    ours, plain = seconds(IMPORT.split(), folder), seconds(["-c", PLAIN], folder)
    for kind, our_time, plain_time in zip(("wall", "CPU"), ours, plain, strict=True):
        print(
            f"{name}, {kind}: {our_time:.2f} s against {plain_time:.2f} s, {our_time / plain_time:.2f} times"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("--minutes", type=float, default=1)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        write_published(arguments.root, Path(scratch))
        compare("As published", Path(scratch))
        write_long(arguments.root, Path(scratch), arguments.minutes)
        compare(f"{arguments.minutes:g} minutes", Path(scratch))


if __name__ == "__main__":
    main()
