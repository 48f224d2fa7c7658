"""Open a pool, which has one row of features for each image, as a data set that a protocol can draw from."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import repeat
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn, get_args

import numpy as np

from reidbench._util.names import listed
from reidbench.data.dataset import Dataset, Entry, Layout, PublishedTestSet, Reader
from reidbench.data.image import Modality
from reidbench.errors import UserError
from reidbench.protocol.draws import official_draws
from reidbench.protocol.folds import Fold, chosen_folds, make_folds
from reidbench.protocol.rules import RULES
from reidbench.protocol.schema import Protocol
from reidbench.protocol.tracks import Clips, track_key
from reidbench.scoring.inputs.checks import normalised_label
from reidbench.scoring.matches import distinct_text
from reidbench.scoring.validation import as_column

MAX_POOL = 10_000_000  # images


@dataclass(frozen=True)
class Pool:
    """A data set whose entries point to rows of the features."""

    dataset: Dataset
    entry_rows: np.ndarray  # each entry's feature row, or −1
    notes: tuple[str, ...] = ()  # on rows that have no entry
    size_problem: str | None = None

    def rows(self, images: np.ndarray) -> np.ndarray:
        rows = self.entry_rows[images]
        if (rows < 0).any():
            missing = (self.dataset.entries[image].path for image in images[rows < 0])
            raise UserError(
                f"The protocol needs images that are not among `paths`: {listed(missing, 3)}. "
                "Give features for every test image, with paths that end as these do."
            )
        return rows

    def wrong_identity_count(self, tested: Sequence[int], protocol: Protocol) -> str | None:
        """A small excerpt is allowed. A test set of nearly the published size could be mistaken for it."""
        expected, count = protocol.expects, len({self.dataset.entries[image].identity for image in tested})
        if expected is None or count == expected.identities or count <= expected.identities / 2:
            return None
        return (
            f"The pool has {count:,} test identities where {expected.name} has {expected.identities:,}. "
            "Give features for all its test images and no others."
        )

    def clips(self, fold: Fold) -> tuple[Clips, Clips]:
        """Return the frames whose features make each row, and each column, of a fold's distances.

        They are the frames that the protocol samples, unless the pool has just one row for each track.
        """
        sampled = fold.probe_clips, fold.gallery_clips
        # One row for a whole track would include the frames that a cut track must hide.
        if not fold.has_tracks or fold.trials[0].hidden is not None:
            return sampled
        return self._whole_tracks(sampled[0]), self._whole_tracks(sampled[1])

    def _whole_tracks(self, clips: Clips) -> Clips:
        """Return each track's one frame with features. If a track has more, return the clips unchanged."""
        with_features = np.unique(clips.frames[self.entry_rows[clips.frames] >= 0])
        if len(with_features) > len(clips.starts) - 1 or len(clips.frames) == len(clips.starts) - 1:
            return clips
        entries, given = self.dataset.entries, defaultdict(list)
        for frame in np.flatnonzero(self.entry_rows >= 0).tolist():
            given[track_key(entries[frame])].append(frame)
        frames = [tuple(given[track_key(entries[clip[0]])]) for clip in clips.each]
        if max(map(len, frames)) != 1:
            return clips
        # A track without features keeps its first frame, which is later reported as missing.
        return Clips.of([found or clip[:1] for found, clip in zip(frames, clips.each, strict=True)])


class _NoPixels(Reader):
    def image(self, entry: Entry) -> NoReturn:
        raise UserError("A pool of features has no images.")

    def content_keys(self, entries: Sequence[Entry]) -> list[str]:
        """An image is known by its folder and number, which may come from `index` or its file's name."""
        paths = (PurePosixPath(entry.path) for entry in entries)
        return [f"{path.parent}/{path.stem.lstrip('0')}" for path in paths]


@dataclass(frozen=True, eq=False)
class PoolSource:
    """A protocol with its data: the data set, a folder of its split files, or nothing."""

    protocol: Protocol
    dataset: Dataset | None = None
    split_folder: Path | None = None

    def open(self, arrays: Mapping[str, Any], count: int) -> Pool:
        """Find out which image each of `count` rows belongs to."""
        if count > MAX_POOL:
            raise UserError(f"The pool has {count:,} images, and the limit is {MAX_POOL:,}. Use --rule.")
        labels = _Labels(arrays, count)
        if self.dataset is None:
            return _pool_without_images(labels, self.protocol, self.split_folder)
        if "paths" in arrays:
            return _pool_by_paths(labels.paths(), self.dataset)
        return _pool_by_places(labels, self.dataset)

    def fold_numbers(self, only: int | None) -> Sequence[int]:
        return chosen_folds(self.protocol.folds, only)

    def folds_of(self, pool: Pool) -> list[Fold]:
        return self._folds if self.dataset else make_folds(self.protocol, pool.dataset)

    @cached_property
    def _folds(self) -> list[Fold]:
        assert self.dataset
        return make_folds(self.protocol, self.dataset)


@dataclass(frozen=True)
class _Labels:
    arrays: Mapping[str, Any]
    count: int

    def text(self, name: str, spelt: Callable[[str], str] = str) -> list[str]:
        if name not in self.arrays:
            raise UserError(
                f"The pool has no `{name}`. Beside features, give ids, cameras and index; or paths."
            )
        names, codes = distinct_text(as_column(self.arrays[name], name, self.count), name)
        return np.array(list(map(spelt, names.tolist())), object)[codes].tolist()

    def paths(self) -> list[str]:
        return self.text("paths", lambda path: path.replace("\\", "/"))

    def places(self) -> list[str]:
        """Each image's `index`, padded so that it sorts as a file's name does."""
        return self.text("index", lambda place: place.zfill(9))

    def modalities(self) -> list[Any] | None:
        given = self.text("modalities") if "modalities" in self.arrays else None
        if others := set(given or ()) - set(get_args(Modality)):
            raise UserError(f"`modalities` holds {listed(others)}. Write visible or infrared.")
        return given


def _pool_without_images(labels: _Labels, protocol: Protocol, split_folder: Path | None) -> Pool:
    layout, count = RULES[protocol.rule].layout or Layout, labels.count
    is_labelled = labels.arrays.keys() >= {"ids", "cameras", "index"}
    if "paths" in labels.arrays and not is_labelled:
        found = list(filter(None, map(layout.labels_in_path, labels.paths())))
        if len(found) < count:
            raise UserError("A pool with `paths` takes its labels from the data set. Give that with --data.")
        identities, cameras, names = map(list, zip(*found, strict=True))
    else:
        identities, cameras, names = labels.text("ids"), labels.text("cameras"), labels.places()
    identities = list(map(cache(layout.identity_name), identities))
    modalities = labels.modalities() or _modalities(cameras, protocol)
    tracks = labels.text("tracks") if "tracks" in labels.arrays else [""] * count
    entries, names_in = [], defaultdict(list)
    columns = zip(names, identities, modalities, cameras, tracks, strict=True)
    for name, identity, modality, camera, track in columns:
        folder = f"{modality}/{camera}/{identity}"
        names_in[folder].append(name)
        entries.append(Entry(f"{folder}/{name}", identity, modality, camera, track=track))
    if is_labelled:
        for folder, places in names_in.items():
            _check_places(folder, places)
    elif len(set(entries)) < count:
        raise UserError("Some images are in `paths` twice. Give each image one row.")

    # The pool may hold the training identities too.
    has_extra = protocol.expects and len(set(identities)) > protocol.expects.identities
    test = layout.test_identities(split_folder) if has_extra else None
    rows = [row for row, identity in enumerate(identities) if test is None or identity in test]
    tested, draws = [entries[row] for row in rows], partial(official_draws, protocol, split_folder)
    dataset = Dataset("the pool", tested, _NoPixels(), False, official_draws=draws)
    published, notes = layout.published_test_set, []
    if len(rows) < count:
        people = len(set(identities)) - len({entry.identity for entry in tested})
        notes.append(
            f"{count - len(rows):,} images of {people:,} people are left out, because they are not on "
            f"{published.title if published else 'the data set'}'s list of test identities."
        )
    return Pool(dataset, np.array(rows), tuple(notes), _missing_images(tested, published))


def _missing_images(tested: Sequence[Entry], published: PublishedTestSet | None) -> str | None:
    """Detect a published test set with the wrong number of images. The draws would give other galleries."""
    if published is None or len(tested) == published.images:
        return None
    identities, cameras = {entry.identity for entry in tested}, {entry.camera for entry in tested}
    if (len(identities), len(cameras)) != (published.identities, published.cameras):
        return None
    return (
        f"The pool has {len(tested):,} test images where {published.title} has {published.images:,}, "
        "so its scores are not comparable with published ones."
    )


def _pool_by_paths(paths: list[str], dataset: Dataset) -> Pool:
    images = {entry.path: image for image, entry in enumerate(dataset.entries)}
    entry_rows, unknown_paths = np.full(len(dataset.entries), -1), []
    for row, path in enumerate(paths):
        parts = path.split("/")  # the features may come from a copy of the data in another place
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        image = next((images[ending] for ending in endings if ending in images), None)
        if image is None:
            unknown_paths.append(path)
            continue
        if entry_rows[image] >= 0:
            raise UserError(f"Rows {entry_rows[image]} and {row} of `paths` both name {path}. Keep one.")
        entry_rows[image] = row
    note = f"{len(unknown_paths):,} rows are left out, because {dataset.name} lacks their paths: "
    return Pool(dataset, entry_rows, (f"{note}{listed(unknown_paths, 3)}.",) if unknown_paths else ())


def _pool_by_places(labels: _Labels, dataset: Dataset) -> Pool:
    """Find each row's image from its identity, its camera and its place among their sorted files."""
    modalities = labels.modalities()

    @cache
    def folder_of(modality: str, camera: str, identity: str) -> str:
        labels = normalised_label(camera, "cameras"), normalised_label(identity, "ids")
        return "/".join([modality if modalities else "", *labels])

    folders = defaultdict(list)
    for image, entry in sorted(enumerate(dataset.entries), key=lambda item: item[1].path):
        folders[folder_of(entry.modality, entry.camera, entry.identity)].append(image)
    rows, given = defaultdict(list), (modalities or repeat(""), labels.text("cameras"), labels.text("ids"))
    for row, folder in enumerate(map(folder_of, *given)):
        rows[folder].append(row)
    places, entry_rows = labels.places(), np.full(len(dataset.entries), -1)
    for folder in sorted(rows.keys() & folders.keys()):
        first, *others = (dataset.entries[image] for image in folders[folder])
        if any(entry[1:4] != first[1:4] for entry in others):  # its identity, modality and camera
            raise UserError(
                f"In {dataset.name}, `ids` and `cameras` do not tell which folder an image is in. "
                "Add `modalities` (visible or infrared) to the pool, or give `paths`."
            )
        _check_places(folder, [places[row] for row in rows[folder]])
        if len(rows[folder]) != len(folders[folder]):
            raise UserError(
                f"The pool has {len(rows[folder])} images of identity {first.identity} in camera "
                f"{first.camera}, and {dataset.name} has {len(folders[folder])}. "
                "Give them all, or give `paths`."
            )
        entry_rows[folders[folder]] = sorted(rows[folder], key=places.__getitem__)
    unknown = labels.count - int((entry_rows >= 0).sum())
    note = f"{unknown:,} rows are left out, because {dataset.name} lacks their identity or camera."
    return Pool(dataset, entry_rows, (note,) if unknown else ())


def _modalities(cameras: list[str], protocol: Protocol) -> list[Modality]:
    expected = protocol.expects
    visible, infrared = (expected.visible_cameras, expected.infrared_cameras) if expected else ((), ())
    if not (visible and infrared) or set(visible) & set(infrared):
        raise UserError(
            f"'{protocol.name}' does not say which cameras are infrared. Add `modalities` "
            "(visible or infrared) to the pool, or give `paths` and --data."
        )
    if others := set(cameras) - {*visible, *infrared}:
        raise UserError(
            f"The pool has cameras {listed(others)}, and '{protocol.name}' knows only "
            f"{listed(visible + infrared)}. Number the cameras as the data set does."
        )
    return ["visible" if camera in visible else "infrared" for camera in cameras]


def _check_places(folder: str, places: list[str]) -> None:
    """Refuse an `index` with gaps or from 0, which would make the draws pick the wrong images."""
    if sorted(places) != [str(place).zfill(9) for place in range(1, len(places) + 1)]:
        raise UserError(
            f"`index` does not run from 1 to {len(places)} in {folder} (modality/camera/identity). "
            "Give every image once, with its place among its folder's sorted names, from 1."
        )
