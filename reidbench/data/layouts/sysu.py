"""SYSU-MM01: `cam{1..6}/<identity>/`, the lists in `exp/`, and the authors' split and feature files."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from reidbench._util.files import cache_folder
from reidbench.data.dataset import Dataset, Entry, OfficialDraws, PathLabels, PublishedTestSet, Split
from reidbench.data.folders import nearby_folders
from reidbench.data.image import Modality
from reidbench.data.io.array_files import MatFile, open_mats
from reidbench.data.io.download import Remote, obtain
from reidbench.data.layouts import published
from reidbench.data.layouts.published import is_number, listed_identities
from reidbench.data.problems import people_without_images, sound
from reidbench.data.stored import FileLayout
from reidbench.errors import UserError

_DRAWS = "rand_perm_cam.mat"
_MOST_DRAWS_BYTES = 16 * 2**20
SPLIT_FILES = Remote(
    "https://raw.githubusercontent.com/wuancong/SYSU-MM01/"
    "04991127dfad2735c6801ca97483be0f45bfd24c/evaluation/data_split/",
    {
        _DRAWS: "90402382dd587e05b615dcee35637fee9ad61e56e26ac86988a00a43997ac0a7",
        "test_id.mat": "6aea5e85cabe88cdf473c7c8b517c779f2b8cf1df4335f275a9d7ed7bc4a9c54",
        "train_id.mat": "6b2b4eab42aa3790af9c60a586f2b83d41675c41933c17f8c758d9c8e165bba6",
    },
)
_IMAGE_PATH = re.compile(r"(?:.*/)?cam([1-6])/(\d+)/([^/]+)")
_FEATURE_FILE = re.compile(r"(.*)_cam[1-6]\.mat")
_CAMERAS: dict[str, Modality] = {camera: "infrared" if camera in "36" else "visible" for camera in "123456"}
_PUBLISHED: dict[Split, tuple[int, int]] = {  # identities and images
    "train": (296, 30_213),
    "val": (99, 3_954),
    "test": (96, 10_578),
}


class Sysu(FileLayout):
    infrared_tinted: bool = True

    published_test_set = PublishedTestSet(
        "SYSU-MM01",
        identities=_PUBLISHED["test"][0],
        cameras=len(_CAMERAS),
        images=_PUBLISHED["test"][1],
        most_shots=10,
        protocol="sysu-all-single",
    )

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return (folder / "exp").is_dir() and any((folder / f"cam{camera}").is_dir() for camera in _CAMERAS)

    def read(self, folder: Path) -> Dataset:
        entries: list[Entry] = []
        counts, people = {}, []
        for split, (identity_count, image_count) in _PUBLISHED.items():
            identities = listed_identities(folder / "exp" / f"{split}_id.txt")
            found: list[Entry] = []
            for camera, modality in _CAMERAS.items():
                found += published.camera_entries(folder, f"cam{camera}", camera, modality, identities, split)
            counts[f"{split} identities"] = len({entry.identity for entry in found}), identity_count
            counts[f"{split} images"] = len(found), image_count
            entries += found
            people += identities
        draws = partial(self.official_draws, folder.absolute())
        cameras = [f"cam{camera}" for camera in _CAMERAS]
        notes = published.left_out(folder, cameras, entries, "exp/ does not list their person")
        notes += people_without_images(people, entries, "are listed in exp/")
        fields = published.completeness("SYSU-MM01", counts, *notes)
        fields |= {"preset": "paper", "official_draws": draws, "train_on": "train+val"}  # as the field trains
        return sound(self.dataset("sysu", folder, entries, **fields))

    @classmethod
    def labels_in_path(cls, path: str) -> PathLabels | None:
        found = _IMAGE_PATH.fullmatch(path)
        return PathLabels(identity=found[2], camera=found[1], file_name=found[3]) if found else None

    @classmethod
    def identity_name(cls, label: str) -> str:
        return label.zfill(4)

    @classmethod
    def test_identities(cls, folder: Path | None) -> set[str]:
        path = _split_file(folder, "test_id.txt", "test_id.mat")
        if path and path.suffix == ".txt":
            return set(listed_identities(path))
        if not path or "id" not in (stored := MatFile(path, "id")).names:
            raise UserError(
                "The pool holds more identities than SYSU-MM01's test set, and the list of test identities "
                "is not at hand. Run `reidbench data fetch sysu-split`, "
                "or give the data set's folder with --data."
            )
        # MATLAB stores whole numbers as floats, so 6.0 is the identity 0006.
        labels = {str(number).removesuffix(".0") for number in stored["id"].ravel().tolist()}
        if others := [label for label in labels if not is_number(label)]:
            raise UserError(f"{path} must hold whole numbers, but has '{min(others)[:40]}'.")
        return set(map(cls.identity_name, labels))

    @classmethod
    def official_draws(cls, folder: Path | None) -> OfficialDraws:
        if not (path := _split_file(folder, _DRAWS)):
            raise UserError(
                f"SYSU-MM01's official gallery draws, {_DRAWS}, do not come with its images. "
                "Run `reidbench data fetch sysu-split`, or put that file in the data folder."
            )
        try:
            if path.stat().st_size > _MOST_DRAWS_BYTES:
                raise ValueError(f"it is past the limit of {_MOST_DRAWS_BYTES >> 20} MiB")
            stored = MatFile(path, most_bytes=_MOST_DRAWS_BYTES)
            draws = {
                (camera, f"{identity:04d}"): np.asarray(matrix, np.int64)
                for camera, cells in zip(_CAMERAS, stored["rand_perm_cam"].ravel(), strict=True)
                for identity, matrix in enumerate(cells.ravel(), 1)
                if matrix.size
            }
            if not all((np.sort(rows) == np.arange(1, rows.shape[1] + 1)).all() for rows in draws.values()):
                raise ValueError("its rows are not permutations")
        except Exception as error:  # SciPy raises many kinds of error on a damaged file
            raise UserError(
                f"{path} is not SYSU-MM01's file of draws ({error}). "
                "Remove it, and run `reidbench data fetch sysu-split`."
            ) from error
        return draws

    @classmethod
    def read_features(cls, path: Path) -> dict[str, np.ndarray] | None:
        """Read the six `<name>_cam<c>.mat` files, in which `feature{id}(i, :)` belongs to image i."""
        if not (path.is_dir() or _FEATURE_FILE.fullmatch(path.name)):
            return None
        files = _feature_files(path)
        found: dict[tuple[int, int], np.ndarray] = {}
        for camera, (file, stored) in enumerate(zip(files, open_mats(files, "feature"), strict=True), 1):
            if "feature" not in stored.names or (cells := stored["feature"]).dtype.kind != "O":
                raise UserError(
                    f"{file} needs a cell array `feature`, with one images × dimensions cell an identity."
                )
            found |= {(identity, camera): cell for identity, cell in enumerate(cells.ravel(), 1) if cell.size}
        if len({cell.shape[1:] for cell in found.values()}) != 1:
            raise UserError(f"The cells of {path}'s six files must all be images × dimensions, of one width.")
        sizes = [len(cell) for cell in found.values()]
        ids, cameras = np.repeat(list(found), sizes, axis=0).T
        return {
            "features": np.concatenate(list(found.values())),
            "ids": ids,
            "cameras": cameras,
            "index": np.concatenate([np.arange(1, size + 1) for size in sizes]),
        }


def fetch_split(source: str | None = None) -> Path:
    """Put the authors' split files in the cache, from their repository or from `source`."""
    return obtain(SPLIT_FILES, cache_folder("data", "sysu-split"), source)


def _split_file(folder: Path | None, *names: str) -> Path | None:
    """Find the first of these files in the user's folder, or else in the cache."""
    places = [*(nearby_folders(folder) if folder else ()), cache_folder("data", "sysu-split")]
    return next(filter(Path.is_file, (place / name for place in places for name in names)), None)


def _feature_files(path: Path) -> list[Path]:
    """Return the six cameras' files, given one of them or their folder."""
    folder, files = (path, list(path.iterdir())) if path.is_dir() else (path.parent, [path])
    names = {found[1] for file in files if (found := _FEATURE_FILE.fullmatch(file.name))}
    if len(names) != 1:
        raise UserError(
            f"{folder} holds {len(names)} sets of <name>_cam1.mat files. Give the path of one file."
        )
    files = [folder / f"{name}_cam{camera}.mat" for name in names for camera in _CAMERAS]
    for file in files:
        if not file.is_file():
            raise UserError(f"{file} is missing. SYSU-MM01's form has a file for each of the six cameras.")
    return files
