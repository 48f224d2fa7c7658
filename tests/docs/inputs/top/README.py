from pathlib import Path

from readers_files import features

from fake_detector import use_fake_detector
from walkers import film

NOT_RUN = {"pip install .": "It installs; CI installs the wheel."}


def make(patch):
    features()
    use_fake_detector(patch)
    film("raw", frames=48)
    Path("raw.avi").rename("hall.mp4"), Path("raw_ir.avi").rename("hall_ir.mp4")
