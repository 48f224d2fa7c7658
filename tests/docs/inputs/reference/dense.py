from readers_files import pictures

from fake_detector import use_fake_detector
from walkers import film

PROMISE = "assert Path('results/search.png').exists()"


def make(patch):
    use_fake_detector(patch)
    film("hall")
    film("later")
    pictures("probe.jpg")
