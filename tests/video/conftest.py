import pytest

from fake_detector import use_fake_detector

SIDES = ("visible", "infrared")


@pytest.fixture(autouse=True)
def fake_detector(request, monkeypatch):
    """The pretrained detector takes seconds to load, so only tests that ask for `detr` get it."""
    if "detr" not in request.fixturenames:
        use_fake_detector(monkeypatch.setattr)


@pytest.fixture(scope="session")
def detr():
    from reidbench.video.tracking.detector import PersonDetector

    return PersonDetector()


@pytest.fixture(scope="session")
def real_finder():
    """With `detr`, it runs the pretrained detector, and only once on each frame in a session."""
    from reidbench.video.people import PeopleFinder

    stored = {}

    def remember(key, name, work):
        if (key, name) not in stored:
            stored[key, name] = work()
        return stored[key, name]

    return PeopleFinder(remember=remember)


@pytest.fixture
def m3svd(shared):
    """Each clip's aligned footage, and the file of its labels."""
    from reidbench.video.align.alignment import Alignment
    from reidbench.video.paired import PairedFootage
    from reidbench.video.read import open_footage
    from reidbench.video.thermal import ThermalFootage

    clips = []
    for labels in sorted((shared / "data/m3svd/tracks").glob("*.txt")):
        visible, thermal = (open_footage(labels.parents[1] / side / f"{labels.stem}.mp4") for side in SIDES)
        alignment = Alignment.same_view(visible.size, thermal.size)
        clips.append((PairedFootage(visible, ThermalFootage(thermal), alignment), labels))
    return clips
