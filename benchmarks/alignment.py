"""How closely and how quickly `data import` aligns footage whose true alignment is known.

    python benchmarks/alignment.py M3SVD distorted [--seeds 100 101 ...]
    python benchmarks/alignment.py M3SVD unrelated
    python benchmarks/alignment.py M3SVD short
    python benchmarks/alignment.py M3SVD long FOLDER [--minutes 10]

M3SVD is a folder with visible/ and infrared/, as `reidbench data fetch m3svd` leaves in the cache. Its
publishers' registration counts as the truth. `short` aligns pieces of one second: as published, shifted, and
with another clip's thermal video. `long` only writes footage to import: the clips, over and over.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain, islice, permutations, product
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np

from reidbench import UserError
from reidbench.video.align import geometry
from reidbench.video.align.decide import DoubtfulAlignment, Given, align
from reidbench.video.footage import Footage
from reidbench.video.read import open_footage
from reidbench.video.thermal import ThermalFootage

THERMAL_RATE = 9
THERMAL_SIZES = [(320, 240), (384, 288), (160, 120), (640, 480), (256, 192), (320, 256)]
MOST_PIXELS = 2


def write_video(path: Path, pictures: Iterable[np.ndarray], rate: int) -> Path:
    with av.open(str(path), "w") as container:
        options = {"crf": "20", "preset": "ultrafast", "g": str(2 * rate), "threads": "1"}
        stream = container.add_stream("libx264", Fraction(rate), options)
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
            rgb = picture if picture.ndim == 3 else cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)
            planes = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
    return path


def distort(source: Path, target: Path, seed: int, clip: int) -> tuple[np.ndarray, float]:
    """Crop, resize, delay and thin a thermal video; odd seeds also turn it, and may mirror it.

    Returns the true mapping and offset.
    """
    random, footage = np.random.default_rng([seed, clip]), ThermalFootage(open_footage(source))
    crop = np.array(footage.size) * random.uniform(0.6, 1)
    centre = random.uniform(0, footage.size - crop) + crop / 2
    size = THERMAL_SIZES[random.integers(len(THERMAL_SIZES))]
    degrees, mirrored = (random.uniform(-4, 4), random.random() < 0.5) if seed % 2 else (0, False)
    delay = random.uniform(0, 3)
    width, height = crop.round().astype(int).tolist()
    turn = geometry.turning(np.radians(degrees)) @ np.diag([-1 if mirrored else 1, 1, 1])
    back = geometry.shifting(*centre) @ turn @ geometry.shifting(-width / 2, -height / 2)
    frames = footage.frames(footage.nearest(np.arange(delay, footage.times[-1], 1 / THERMAL_RATE)))
    cuts = (geometry.warped(frame.pixels, back, (width, height)) for frame in frames)
    write_video(target, (cv2.resize(cut, size, interpolation=cv2.INTER_AREA) for cut in cuts), THERMAL_RATE)
    return np.linalg.inv(back @ geometry.resizing(size, (width, height))), delay


def distorted(root: Path, names: list[str], seeds: list[int]) -> None:
    outcomes: Counter[str] = Counter()
    for clip, name in enumerate(names):
        for seed in seeds:
            with TemporaryDirectory() as folder:
                truth, delay = distort(root / "infrared" / name, Path(folder, name), seed, clip)
                started, wall_started = time.process_time(), time.perf_counter()
                visible = open_footage(root / "visible" / name)
                thermal = ThermalFootage(open_footage(Path(folder, name)))
                try:
                    outcome, found = "", align(visible, thermal, Given())
                except DoubtfulAlignment as doubt:
                    outcome, found = "refused with an estimate", doubt.alignment
                except UserError:
                    outcome, found = "refused", None
            line = (
                f"{time.process_time() - started:.1f} s CPU, {time.perf_counter() - wall_started:.1f} s wall"
            )
            if found:
                pixels = geometry.distance(truth, found.mapping, visible.size, thermal.size)
                late = abs(found.offset + found.drift * thermal.times - delay).max() * THERMAL_RATE
                outcome = outcome or ("right" if pixels <= MOST_PIXELS and late <= 1 else "wrong")
                line += f", {pixels:.2f} pixels and {late:.2f} thermal frames off, {found.quality}"
            outcomes[outcome] += 1
            print(f"{name}, seed {seed}: {outcome}; {line}", flush=True)
    print(dict(outcomes))


def unrelated(root: Path, names: list[str]) -> None:
    for first, second in permutations(names, 2):
        visible = open_footage(root / "visible" / first)
        thermal = ThermalFootage(open_footage(root / "infrared" / second))
        started = time.process_time()
        try:
            outcome = f"ACCEPTED: {align(visible, thermal, Given()).describe()}"
        except UserError as error:
            outcome = f"refused: {str(error).split(': ')[1][:40]}"
        print(f"{first} with {second}: {time.process_time() - started:.1f} s CPU, {outcome}", flush=True)


def short(root: Path, names: list[str]) -> None:
    def piece(folder: str, side: str, name: str, share: float, back: np.ndarray) -> Footage:
        source = open_footage(root / side / name)
        first = int(share * len(source))
        cuts = (geometry.warped(f.pixels, back, source.size) for f in source.frames(range(first, first + 30)))
        return open_footage(write_video(Path(folder, f"{side}.mp4"), cuts, 30))

    outcomes: Counter[tuple[str, str]] = Counter()
    for (clip, name), share, kind in product(
        enumerate(names), (0.25, 0.6), ("aligned", "shifted", "unrelated")
    ):
        back = geometry.shifting(*(24, -18) if kind == "shifted" else (0, 0))
        with TemporaryDirectory() as folder:
            visible = piece(folder, "visible", name, share, np.eye(3))
            thermal = ThermalFootage(
                piece(folder, "infrared", names[clip - (kind == "unrelated")], share, back)
            )
            try:
                found = align(visible, thermal, Given())
                pixels = geometry.distance(np.linalg.inv(back), found.mapping, visible.size, thermal.size)
                outcome = "right" if pixels <= MOST_PIXELS and kind != "unrelated" else "wrong"
                detail = f"{pixels:.2f} pixels off, offset {found.offset} ({found.time}), {found.quality}"
            except UserError as error:
                outcome, detail = "refused", str(error).partition(": ")[2][:60]
        outcomes[kind, outcome] += 1
        print(f"{name} at {share:.0%}, {kind}: {outcome}; {detail}", flush=True)
    print(sorted(outcomes.items()))


def long(root: Path, names: list[str], folder: Path, minutes: int) -> None:
    """Write visible.mp4 at 30 frames a second, and infrared.mp4: a narrower view at 10, a second late."""
    folder.mkdir(parents=True, exist_ok=True)

    def pictures(side: str, first: int, step: int) -> Iterable[np.ndarray]:
        clips = (open_footage(root / side / name).frames() for name in names)
        return (frame.pixels for frame in islice(chain.from_iterable(clips), first, first + 1800, step))

    with TemporaryDirectory() as scratch:
        visible = write_video(Path(scratch, "visible.mp4"), pictures("visible", 0, 1), 30)
        cuts = (cv2.resize(picture[30:462, 40:616], (640, 480)) for picture in pictures("infrared", 30, 3))
        for minute in (visible, write_video(Path(scratch, "infrared.mp4"), cuts, 10)):
            repeat(minute, folder / minute.name, minutes)


def repeat(minute: Path, target: Path, count: int) -> None:
    """Join copies of a one-minute video, without encoding it again."""
    with av.open(str(target), "w") as joined, av.open(str(minute)) as template:
        stream = joined.add_stream_from_template(template.streams.video[0])
        for copy in range(count):
            with av.open(str(minute)) as source:
                for packet in source.demux(video=0):
                    if packet.size:
                        shift = int(60 * copy / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        joined.mux(packet)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("what", choices=["distorted", "unrelated", "short", "long"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path("long"))
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(300, 308)))
    parser.add_argument("--minutes", type=int, default=10)
    arguments = parser.parse_args()
    names = sorted(path.name for path in (arguments.root / "visible").glob("*.mp4"))
    if arguments.what == "distorted":
        distorted(arguments.root, names, arguments.seeds)
    elif arguments.what == "unrelated":
        unrelated(arguments.root, names)
    elif arguments.what == "short":
        short(arguments.root, names)
    else:
        long(arguments.root, names, arguments.folder, arguments.minutes)


if __name__ == "__main__":
    main()
