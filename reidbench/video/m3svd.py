"""People cropped from five aligned video pairs of M3SVD (Tang et al., MIT), by model-labelled tracks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reidbench._util.files import atomic_folder, cache_folder
from reidbench._util.hashing import digest
from reidbench.data.dataset import Dataset, Entry, Layout
from reidbench.data.io.download import Remote, obtain
from reidbench.data.io.infrared import InfraredScale
from reidbench.data.manifest import MANIFEST_NAME, Manifest, write_manifest
from reidbench.data.stored import FileReader
from reidbench.data.times import with_tracks_from_names
from reidbench.errors import UserError
from reidbench.video.boxes import Box

VIDEOS = Remote(
    "https://raw.githubusercontent.com/Linfeng-Tang/M3SVD/f0c7b1c0baf0fe64445f1185aef74d82f75c905d/Video/test/",
    {
        "visible/0111_1716.mp4": "924f9fc58f8755d514701603bf29f26f1fe29e9a3e124b5a2c0d45685870803e",
        "visible/0113_1714.mp4": "cabbf68ca7778e2e0dc50418edf08a77b8d4bb9ebf7696c5cbb5da409f3fd1d1",
        "visible/0117_1605.mp4": "e529e957c777803f7cbb8bf5541199c1a132b9e9e208a3cb0aef735894d4e4f7",
        "visible/0117_1620.mp4": "11b089ad7ed564486b2f60252b256cbb0e21b9e9092e354e65f0953c8f1c0e60",
        "visible/1230_1202.mp4": "f38bc99fe56edc80b66eb5cd90a57418408e634c1dce79374c014804af5e3832",
        "infrared/0111_1716.mp4": "a9c10de4bf21c46541b608dff159b8d6cfe6a0aaa79c778f336dc41da9758f33",
        "infrared/0113_1714.mp4": "fd7b82a571fde1d0a56777fb5660438b03bbb41e897087f476e1f61abb687ac1",
        "infrared/0117_1605.mp4": "97fe080ef30cbffc7268c21ee7d32392d417c31d8033738002b34b3e9e23a94d",
        "infrared/0117_1620.mp4": "bd1bd4add2cb0fac53bbd41e1ccfd67c873053ed29e6343571800d418a830e32",
        "infrared/1230_1202.mp4": "000fa17f15368bc3cd78fb3a66d5f4b6a1d17f056d397db3d2d67d84d15c471e",
    },
)
TRACKS = Path(__file__).with_name("m3svd_tracks")
_FRAME_RATES = {"0111_1716": 30, "0113_1714": 30, "0117_1605": 30, "0117_1620": 30, "1230_1202": 22}
_NOTE = (
    "Each M3SVD identity is seen by one camera in one pass, so pose and background help the match. "
    "Its tracks are model-labelled."
)


class M3svd(Layout):
    """18 real people in 565 aligned pairs. `reidbench data fetch m3svd` gets them."""

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return any((folder / name).is_file() for name in VIDEOS.sha256)

    def open(self, folder: Path | None) -> Dataset:
        recipe, crops = _recipe_and_folder()
        if folder and not crops.exists():
            fetch(str(folder))
        if not crops.exists():
            raise UserError("M3SVD is not in the cache. Run `reidbench data fetch m3svd` (a 20 MB download).")
        try:
            dataset = Manifest(name="m3svd").read_file(crops / MANIFEST_NAME)
            if len(dataset.entries) != 2 * sum(map(len, _tracks().values())):
                raise UserError("Its manifest has lost rows.")
        except UserError as error:
            advice = "Remove it, and run `reidbench data fetch m3svd`."
            raise UserError(f"{crops} is damaged. {advice}") from error
        reader = _CropReader(crops.absolute(), InfraredScale(), "8-bit", recipe)
        # By name, so that crops in the cache give the same times whichever release wrote their manifest.
        entries = with_tracks_from_names([e._replace(time=None) for e in dataset.entries], _FRAME_RATES)
        return replace(dataset, entries=entries, reader=reader, notes=(_NOTE,))


@dataclass(frozen=True)
class _CropReader(FileReader):
    recipe: str

    def content_keys(self, entries: Sequence[Entry]) -> list[str]:
        """By recipe, because video decoders give slightly different pixels on different machines."""
        return [digest(self.recipe, entry.path) for entry in entries]


def _tracks() -> dict[str, list[Box]]:
    from reidbench.video.track_formats import read_mot

    return {path.stem: read_mot(path).boxes for path in TRACKS.glob("*.txt")}


def _recipe_and_folder() -> tuple[str, Path]:
    """A digest of all that decides the crops, and their place in the cache."""
    from reidbench.video import crop

    recipe = digest(dict(VIDEOS.sha256), _tracks(), crop.CROP_VERSION, crop.MARGIN)
    return recipe, cache_folder("data", "m3svd", f"crops-{recipe[:12]}")


def fetch(source: str | None = None) -> Path:
    """Get the videos, from their authors' repository or from `source`, and crop them into the cache."""
    from filelock import FileLock

    from reidbench.video.align.alignment import Alignment
    from reidbench.video.crop import crop_boxes
    from reidbench.video.paired import PairedFootage
    from reidbench.video.read import open_footage
    from reidbench.video.thermal import ThermalFootage

    _, crops = _recipe_and_folder()
    crops.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(crops.parent / "lock"):
        if crops.exists():
            return crops
        videos = obtain(VIDEOS, crops.parent / "videos", source)
        with atomic_folder(crops) as folder:
            entries = []
            for clip, boxes in sorted(_tracks().items()):
                visible = open_footage(videos / "visible" / f"{clip}.mp4")
                infrared = ThermalFootage(open_footage(videos / "infrared" / f"{clip}.mp4"))
                paired = PairedFootage(visible, infrared, Alignment.same_view(visible.size, infrared.size))
                entries += crop_boxes(paired, boxes, clip, folder, "walker")
            write_manifest(folder, entries, {})
    return crops
