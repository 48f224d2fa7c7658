from pathlib import Path

import cv2

import rig
from fake_detector import use_fake_detector
from reidbench.video.read import open_footage
from walkers import RATE, film

PROMISE = """
from reidbench.video.align.alignment import Alignment
alignment = Alignment.load(Path('hall/alignment/hall.json'))
assert abs(alignment.offset - 0.25) < 0.05 and abs(alignment.shared_view[0] - 12) < 1, alignment
for picture in ('hall/alignment/hall.png', 'hall/review/hall-1.png', 'results/hall-sheet.png'):
    assert Path(picture).exists()
assert list(Path("results").glob("*later*.json"))
"""


def make(patch):
    """The thermal video is narrower, smaller and a quarter of a second late."""
    use_fake_detector(patch)
    film("raw", frames=48)
    visible, thermal = (
        [frame.pixels for frame in open_footage(Path(name)).frames()] for name in ("raw.avi", "raw_ir.avi")
    )
    thermal = [cv2.resize(picture[8:152, 12:228], (144, 96)) for picture in thermal[3:]]
    for name, frames in (("hall.mp4", visible), ("hall_ir.mp4", thermal)):
        rig.write_video(name, frames, [number / RATE for number in range(len(frames))])
