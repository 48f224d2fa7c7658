"""`reidbench.search`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache as remembered
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from reidbench._util.files import Paths, check_not_input, check_writable, png_path, user_paths
from reidbench._util.progress import notice
from reidbench.api.resolve import ModelOptions, Options, Resolver
from reidbench.data.dataset import Dataset
from reidbench.data.folders import count_and_name
from reidbench.data.image import Modality
from reidbench.data.io.decode import VIDEO_SUFFIXES
from reidbench.data.io.infrared import ColourInInfrared
from reidbench.data.open import files_of, open_images
from reidbench.data.stored import FileReader
from reidbench.errors import UserError, check_choice
from reidbench.methods.method import Method
from reidbench.methods.model import Precision
from reidbench.tasks.search.answers import ProbeResult, Searcher
from reidbench.tasks.search.files import find_files
from reidbench.tasks.search.gallery import Gallery, assemble
from reidbench.tasks.search.probes import Probe, ProbeReader, SeveralPeople, grey_probes
from reidbench.tasks.search.results import SearchResults

if TYPE_CHECKING:
    from reidbench.video.people import PeopleFinder


def search(
    method: str | type[Method] | Method,
    probes: Paths,
    gallery: Paths,
    *,
    top: int = 10,
    probe_modality: Modality | None = None,
    gallery_modality: Modality | None = None,
    person: int | Literal["all"] | Mapping[str, int | Literal["all"]] | None = None,
    box: Sequence[float] | None = None,
    crop: bool = False,
    false_alarms: float = 0.1,
    same_cameras: bool = False,
    every_image: bool = False,
    approximate: bool = False,
    picture: str | Path | None = None,
    frame_rate: float | None = None,
    palette: str = "white-hot",
    detector: str = "facebook/detr-resnet-50",
    detector_size: int = 640,
    detector_rate: float = 3.0,
    data_options: Options | None = None,
    set: Options | None = None,
    train_data: str | Path | None = None,
    train_data_options: Options | None = None,
    weights: str | Path | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: Precision = "auto",
    cache: bool = True,
    reuse: bool = False,
    trained: bool | None = None,
) -> SearchResults:
    """Find the people of some images in a gallery of images or videos.

    Arguments that are not listed here are described in `reidbench.run`.

    Args:
        probes: Image files, or folders of them. Each is a crop of one person, or a whole photo.
        gallery: Crops, videos, manifests, or folders, which are searched with their sub-folders. A video's
            or manifest's track counts as one match.
        top: The number of matches for each probe.
        probe_modality: `"visible"`, which is the default, or `"infrared"`.
        gallery_modality: By default images are infrared, and a video is infrared if it is grey.
        person: Which person of a photo to seek: a number from 1 at the left, `"all"`, or a dict of these
            by the photo's path.
        box: The person in a photo: left, top, width and height, in pixels.
        crop: Take every probe for a crop. Otherwise a crop is upright and at most 200 pixels wide.
        false_alarms: With a calibration, the share of absent people who may be found all the same.
        same_cameras: State that the cameras are those of the calibration, even if the images look different.
        every_image: List each image, even if a manifest puts it in a track.
        approximate: Use an approximate index, which is quicker on very large galleries and may miss matches.
        picture: A PNG to draw the matches in.
        frame_rate: Read the gallery's folders and TIFF stacks as video, with this many frames a second.
        palette: The colours of thermal video, such as `"black-hot"` or `"ironbow"`.
        detector: The Hugging Face object detector, or its folder, that finds people in videos and photos.
        detector_size: The width in pixels at which it sees a frame. Raise it to find smaller people.
        detector_rate: The frames a second that it runs on.
        data_options: How to read infrared files, such as `infrared_scale`.
        weights: A file from `train`, used in place of training.

    Returns:
        A list of each probe's matches in turn, from the nearest. Its `answers` say whether each was found.

    Raises:
        UserError: If a photo shows several people, and neither `person` nor `box` says whom to take. The
            error's `boxes` lists them.

    Example:
        ```python
        matches = reidbench.search("hog", "probe.jpg", "thermal.mp4", top=3)
        print(matches.answers[0].message)
        for match in matches:
            print(match.rank, match.start, match.end, match.box, match.distance)
        ```
    """
    for modality in (probe_modality, gallery_modality):
        if modality is not None:
            check_choice("modality", modality, Modality)
    probe_paths, places = user_paths(probes), user_paths(gallery)
    if not (probe_paths and places):
        raise UserError(f"`{'gallery' if probe_paths else 'probes'}` is empty. Give a file or a folder.")
    target = _picture_path(picture, [*probe_paths, *places]) if picture else None
    reading = data_options or {}
    probe_files = _open_probes(probe_paths, probe_modality or "visible", reading)
    files = find_files(places, gallery_modality, reading, are_footage=frame_rate is not None)
    for note in dict.fromkeys(note for part in (probe_files, *files.images) for note in part.notes):
        notice(note)
    if target:
        from reidbench.report.pictures.drawing import check_replaceable

        check_not_input(target, [*files_of(probe_files), *files.paths()], "--picture")
        check_replaceable(target, "--picture")
        check_writable(target.parent)
    fitter = Resolver().fitter(method, Method, ModelOptions.among(locals()))
    fitter.require_training_source()
    resolved = [place.resolve() for place in places]
    searcher = Searcher(fitter, resolved, top, approximate, false_alarms, same_cameras)

    @remembered
    def finder() -> PeopleFinder:
        from reidbench.api.import_data import people_finder

        return people_finder(detector, detector_size, detector_rate, device, cache)

    def open_gallery() -> Gallery:
        if not files.videos:
            return assemble(files.images, [], not every_image)
        from reidbench.tasks.search.videos import VideoOptions, index_videos

        assert isinstance(probe_files.reader, FileReader)
        scale = probe_files.reader.scale  # the data options are the same for both sides
        video_options = VideoOptions(finder(), gallery_modality, palette, frame_rate, scale, cache)
        with fitter.bounded_cache():
            return assemble(files.images, index_videos(files.videos, video_options), not every_image)

    crops = _read_probes(ProbeReader(finder, person, box, crop), probe_files, target)
    items, searched, calibration = None, list[ProbeResult](), None
    if people := [probe for probe in crops if not probe.fault]:
        items = open_gallery()
        _check_modalities([] if probe_modality else grey_probes(people), items, gallery_modality)
        has_infrared = items.dataset.entries[0].modality == "infrared"
        with fitter.fitted_for(items.dataset if has_infrared else probe_files) as fitted, _colour_advice():
            searched, calibration = searcher.search(fitted, people, items)
    in_turn = iter(searched)
    results = [
        ProbeResult(probe, "no person", probe.fault) if probe.fault else next(in_turn) for probe in crops
    ]
    if target:
        from reidbench.tasks.search.picture import save_search

        save_search(results, items, target)
    matches = (match for result in results for match in result.matches)
    return SearchResults(matches, (result.answer for result in results), calibration)


def _open_probes(paths: Sequence[Path], modality: Modality, options: Options) -> Dataset:
    for path in paths:
        if path.suffix.lower() in VIDEO_SUFFIXES and path.is_file():
            raise UserError(f"The probe {path} is a video. Give a frame of it, or give it as --gallery.")
    return open_images(paths, modality, options)


def _check_modalities(grey: Sequence[str], gallery: Gallery, named: Modality | None) -> None:
    """`grey` is the probes that have no colour, and were taken for visible only by default."""
    if grey and gallery.modalities == {"visible"} and not named:
        raise UserError(
            f"The gallery is in colour, and these probes are grey: {count_and_name(grey)}. "
            "Give --probe-modality infrared if they are thermal, and --probe-modality visible if not."
        )
    if grey:
        notice(
            f"Grey probes that are taken for visible: {count_and_name(grey)}. "
            "If they are thermal, give --probe-modality infrared."
        )
    if len(gallery.modalities) > 1:
        notice(
            "The gallery is part colour and part thermal, and matches of the probe's own modality tend to "
            "come first. To search across the cameras, give only the other camera's files."
        )


@contextmanager
def _colour_advice() -> Iterator[None]:
    """The decoder's refusal of colour in an infrared file does not know that a gallery may be visible."""
    try:
        yield
    except ColourInInfrared as error:
        raise UserError(f"{error} For a colour camera's crops, give --gallery-modality visible.") from error


def _read_probes(reader: ProbeReader, files: Dataset, picture: Path | None) -> list[Probe]:
    """If the user must choose among a photo's people, they are drawn with their numbers."""
    try:
        return reader.read(files)
    except SeveralPeople as question:
        if picture:
            from reidbench.tasks.search.picture import save_people

            (entry,) = (entry for entry in files.entries if entry.path == question.probe)
            save_people(files.reader.image(entry), question.boxes, picture)
            question.picture = str(picture)
        raise


def _picture_path(picture: str | Path, inputs: Sequence[Path]) -> Path:
    path = png_path(picture, "--picture")
    for source in inputs:
        if path.resolve().is_relative_to(source.resolve()):
            raise UserError(
                f"The picture {path} would land among the images in {source}. Give --picture elsewhere."
            )
    return path
