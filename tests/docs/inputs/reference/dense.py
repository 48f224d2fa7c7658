from fake_detector import use_fake_detector
from walkers import TWO, film

PROMISE = "assert Path('dense.safetensors').exists()"


def make(patch):
    """Two people pass early, and two others, elsewhere, long after."""
    use_fake_detector(patch)
    early = [walker._replace(frames=range(1, 37)) for walker in TWO]
    late = [walker._replace(top=110 - walker.top, size=(24, 44), frames=range(120, 156)) for walker in TWO]
    film("hall", [*early, *late], frames=156)
