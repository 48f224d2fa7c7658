from pathlib import Path

from readers_files import features, m3svd, people, pictures, street

from fake_detector import use_fake_detector
from walkers import film


def make(patch):
    features()
    people("PATH")
    use_fake_detector(patch)
    film("raw", frames=48)
    Path("raw.avi").rename("hall.mp4"), Path("raw_ir.avi").rename("hall_ir.mp4")
    m3svd(patch)
    pictures("probe.jpg", "crops/", "person.jpg")
    street()
