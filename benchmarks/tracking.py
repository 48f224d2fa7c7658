"""Measure finding and following people.

    python benchmarks/tracking.py import VISIBLE INFRARED MINUTES...

The time and memory of an import that detects. The two videos are repeated to each of the given lengths.

    python benchmarks/tracking.py thermal M3SVD [--shown HOW] [--sheets FOLDER] [--cache]

How many labelled people the thermal videos alone give. M3SVD is a folder with infrared/ and tracks/.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np

from reidbench.data.io.infrared import InfraredScale
from reidbench.runs.cache.detections import DetectionCache
from reidbench.video.boxes import Track
from reidbench.video.crop import CROP_HEIGHT, CROP_WIDTH, crop_of, with_frames
from reidbench.video.footage import Footage
from reidbench.video.people import PeopleFinder
from reidbench.video.read import open_footage
from reidbench.video.thermal import open_thermal
from reidbench.video.tracking.scan import forget

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
import track_quality

SHOWN = {
    "thermal": lambda path: open_thermal(path, None, "white-hot", InfraredScale()),
    "wrong-palette": lambda path: open_thermal(path, None, "black-hot", InfraredScale()),
    "as-colour": open_footage,
}
CROPS_IN_A_ROW = 16


def repeat(source: Path, target: Path, minutes: float) -> float:
    """Copy a video's packets over and over, and return the new length in seconds."""
    with av.open(source) as video, av.open(target, "w") as out:
        stream = video.streams.video[0]
        copy = out.add_stream_from_template(stream)
        seconds = float(stream.duration * stream.time_base)
        repeats = max(round(minutes * 60 / seconds), 1)
        for number in range(repeats):
            video.seek(0)
            for packet in video.demux(stream):
                if packet.dts is not None:
                    packet.pts += number * stream.duration
                    packet.dts += number * stream.duration
                    packet.stream = copy
                    out.mux(packet)
    return repeats * seconds


def measure_import(visible: Path, infrared: Path, minutes: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        seconds = repeat(visible, Path(folder, "visible.mp4"), minutes)
        repeat(infrared, Path(folder, "infrared.mp4"), minutes)
        options = ["--visible", "visible.mp4", "--infrared", "infrared.mp4", "--out", "out", "--no-cache"]
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "reidbench", "data", "import", *options], cwd=folder
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
    if status:
        sys.exit("The import failed.")
    print(
        f"{seconds:.0f} s of footage: {wall:.0f} s ({usage.ru_utime + usage.ru_stime:.0f} s of processor "
        f"time), at most {usage.ru_maxrss / 2**20:.2f} GiB"
    )


def measure_thermal(m3svd: Path, shown: str, sheets: Path | None, cache: bool) -> None:
    finder = PeopleFinder(remember=DetectionCache() if cache else forget)
    if not cache:
        detector = finder.detector if shown == "as-colour" else finder.thermal_detector
        detector(np.zeros((480, 640), np.uint8))  # loading it is not timed
    seconds = spent = 0.0
    for labels in sorted(m3svd.glob("tracks/*.txt")):
        started = time.process_time()
        footage = SHOWN[shown](m3svd / f"infrared/{labels.stem}.mp4")
        tracks = finder.tracks(footage)
        seconds, spent = seconds + footage.duration, spent + time.process_time() - started
        boxes = [box for track in tracks for box in track.boxes]
        counts = track_quality.votes(boxes, np.loadtxt(labels, delimiter=","))
        print(
            f"{labels.stem}: {len(track_quality.found_people(counts))} of {len(counts)} found, "
            f"{len(track_quality.mainly_one_track(counts))} mainly as one track; "
            f"tracks for each person {[len(own) for own in counts.values()]}; {len(tracks)} tracks, "
            f"mixed {track_quality.mixed_tracks(counts)}, "
            f"unmatched {[track.number for track in track_quality.unmatched_tracks(tracks, counts)]}"
        )
        if sheets and tracks:
            sheets.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(sheets / f"{labels.stem}.png", np.vstack([row(footage, track) for track in tracks]))
    print(f"{spent / seconds:.2f} s of processor time for each of {seconds:.0f} s of footage")


def row(footage: Footage, track: Track) -> np.ndarray:
    """Some of a track's crops, side by side under its number."""
    picture = np.zeros((CROP_HEIGHT, CROP_WIDTH * CROPS_IN_A_ROW, 3), np.uint8)
    boxes = track.boxes[:: len(track.boxes) // CROPS_IN_A_ROW + 1]
    crops = np.atleast_3d(np.hstack([crop_of(pixels, box) for box, pixels in with_frames(footage, boxes)]))
    picture[:, : crops.shape[1]] = crops
    return cv2.putText(picture, str(track.number), (2, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 255, 0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    paired, thermal = commands.add_parser("import"), commands.add_parser("thermal")
    paired.add_argument("videos", type=Path, nargs=2)
    paired.add_argument("minutes", type=float, nargs="+")
    thermal.add_argument("m3svd", type=Path)
    thermal.add_argument("--shown", choices=SHOWN, default="thermal")
    thermal.add_argument("--sheets", type=Path, help="a folder for pictures of the tracks")
    thermal.add_argument("--cache", action="store_true", help="keep and reuse detections")
    given = parser.parse_args()
    if given.command == "thermal":
        measure_thermal(given.m3svd, given.shown, given.sheets, given.cache)
    else:
        for minutes in given.minutes:
            measure_import(*given.videos, minutes)
