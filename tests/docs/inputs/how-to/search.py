from pathlib import Path

import PIL.Image
from readers_files import people, pictures

import rig
from fake_detector import use_fake_detector
from reidbench.video.read import open_footage
from walkers import RATE, film

NOT_RUN = {
    "pip uninstall --yes faiss": "It changes the environment.",
    "pip install faiss-gpu": "It downloads.",
}
PROMISE = "assert Path('results/search.png').exists()"


def make(patch):
    people("my-people")
    pictures("probe.jpg", "probes/", "thermal-crops/")
    use_fake_detector(patch)
    film("raw")
    frames = [frame.pixels for frame in open_footage(Path("raw_ir.avi")).frames()]
    rig.write_video("gate.mp4", frames, [number / RATE for number in range(len(frames))])
    PIL.Image.fromarray(next(open_footage(Path("raw.avi")).frames()).pixels).save("street.jpg")
