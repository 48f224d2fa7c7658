"""`reidbench.import_data` and `review_data`."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from reidbench._util.files import Paths, user_path, user_paths
from reidbench.api.datasets import SavedData, protocol_obstacle
from reidbench.data.check import counts
from reidbench.data.dataset import Entry
from reidbench.data.importing import Pairing, SplitFractions, holds_people_folders, import_folders
from reidbench.data.manifest import Manifest
from reidbench.errors import UserError, check_choice

if TYPE_CHECKING:
    from reidbench.video.people import PeopleFinder

Value = TypeVar("Value")
FramesFor = Literal["translate", "augment"]


def import_data(
    visible: Paths,
    infrared: Paths,
    *,
    out: str | Path,
    tracks: Paths = (),
    pairs: Pairing | None = None,
    labels: Paths = (),
    shared_ids: bool = False,
    people: Literal["different", "unknown"] | None = None,
    train_fraction: float = 0.0,
    val_fraction: float = 0.0,
    palette: str = "white-hot",
    visible_rate: float | None = None,
    infrared_rate: float | None = None,
    alignment: Paths = (),
    points: Paths = (),
    offset: float | Sequence[float] = (),
    trust_alignment: bool = False,
    detector: str = "facebook/detr-resnet-50",
    detector_size: int = 640,
    detector_rate: float = 3.0,
    device: str = "auto",
    person_class: int | str | None = None,
    box_format: Literal["xywh", "corners", "centres"] = "xywh",
    box_size: tuple[int, int] | None = None,
    first_frame: int = 1,
    frame_stride: int = 1,
    trust_boxes: bool = False,
    frames_for: FramesFor | Sequence[FramesFor] = (),
    cache: bool = True,
    data_options: Mapping[str, Any] | None = None,
) -> SavedData:
    """Make a manifest from your own images or footage.

    Images stay where they are. Footage is aligned in time and space, and its people are cropped into `out`.

    Args:
        visible: A folder that holds IDENTITY/IMAGE or IDENTITY/CAMERA/IMAGE, or footage: a video, a folder
            of frames or a TIFF stack. A list gives several clips of footage.
        infrared: The same for the infrared side.
        out: A new or empty folder for the manifest.
        tracks: For footage, one for each clip: a MOTChallenge file, CVAT's XML or an Ultralytics label
            folder. Without them, a detector finds the people.
        pairs: For images, which are aligned pairs of one instant: those of equal "name", those in the same
            "order", or "none". It is required if the images look like pairs.
            With "name", two flat folders are aligned pairs of whole scenes, for a translator.
        labels: For scenes, a folder of masks, YOLO files or VOC files. By default it is looked for beside
            `visible`.
        shared_ids: For footage, whether a track id means the same person in every clip.
        people: For footage that is split: "different" if nobody appears in two clips or stretches of time,
            or "unknown", which marks results as unverified. Several clips need this or `shared_ids`.
        train_fraction: The share of the identities that goes to the train split.
        val_fraction: The share that goes to the val split. The rest go to the test split.
        palette: The thermal footage's colours, such as "black-hot" or "ironbow".
        visible_rate: Frames a second, for frames that have no times, or in place of a video's timestamps.
        infrared_rate: The same for the infrared side.
        alignment: An earlier import's alignment file, to reuse its mapping on a fixed rig.
        points: A CSV file of matching points, which gives the mapping by hand.
        offset: The seconds by which the thermal recording started after the visible one, given by hand.
            This, `alignment` and `points` each take one value for all the clips, or one for each.
        trust_alignment: Continue when the footage contradicts a given alignment or offset, or supports no
            alignment well. Every result then notes the doubt.
        detector: A Hugging Face object detector, by name or as a folder.
        detector_size: Frames are resized for it to the area of a 4:3 frame of this width.
        detector_rate: The frames a second that it runs on.
        device: Where it runs: "auto", "cpu", "cuda", "cuda:N" or "mps".
        person_class: The number or name of the class that holds people in `tracks`.
        box_format: What the four numbers of a MOTChallenge box are.
        box_size: The width and height of the picture that the boxes were drawn on, or (1, 1) for fractions.
        first_frame: The number that `tracks` gives the first frame.
        frame_stride: The `vid_stride` with which Ultralytics wrote `tracks`.
        trust_boxes: Skip the check that the boxes hold people. Every result then notes that.
        frames_for: Also write whole frames, for "translate", "augment" or both.
        cache: False reuses no earlier detections, and keeps none.
        data_options: Options to store with the manifest, such as `{"infrared_tinted": True}`.

    Returns:
        The new folder, which can be given as `data`, and its counts.

    Example:
        >>> saved = reidbench.import_data("hall.mp4", "hall_ir.mp4", out="hall")
        >>> reidbench.run("hog", "single-shot", data=saved.path)
    """
    visible_paths, infrared_paths, track_paths = map(_existing_paths, (visible, infrared, tracks))
    count = len(visible_paths)
    if not count == len(infrared_paths) == (len(track_paths) or count) > 0:
        raise UserError("Give one --infrared for each --visible, and one --tracks for each pair, or none.")
    if pairs is not None:
        check_choice("pairing", pairs, Pairing)
    folder, options = user_path(out), data_options or {}
    named_class = None if person_class is None else str(person_class)
    by_hand = (
        _for_each_clip(_existing_paths(alignment), count, "--alignment"),
        _for_each_clip(_existing_paths(points), count, "--points"),
        _for_each_clip(list(offset) if isinstance(offset, Iterable) else [offset], count, "--offset"),
    )
    folders = visible_paths + infrared_paths
    are_crops = [holds_people_folders(path) for path in folders]
    are_scenes = (
        pairs == "name" and all(path.is_dir() for path in folders) and not (any(are_crops) or track_paths)
    )
    if labels and not are_scenes:
        raise UserError("--labels is for two folders of aligned scenes. Add --pairs name.")
    if are_scenes or (all(are_crops) and not track_paths):
        footage_options = (people, visible_rate, infrared_rate, *(given[0] for given in by_hand))
        if palette != "white-hot" or frames_for or any(option is not None for option in footage_options):
            raise UserError(
                "--palette, --people, --alignment, --points, --offset, --frames-for and the rates are for "
                f"footage, but {visible_paths[0]} holds separate images. Leave them out."
            )
        fractions = SplitFractions(train_fraction, val_fraction)
        if are_scenes:
            from reidbench.tasks.translation.importing import import_scenes

            sources = visible_paths, infrared_paths, _existing_paths(labels)
            entries = import_scenes(*sources, folder, fractions, named_class, options)
        elif count > 1:
            raise UserError("Give one --visible and one --infrared folder of images.")
        else:
            entries = import_folders(visible_paths[0], infrared_paths[0], folder, pairs, fractions, options)
        return SavedData(folder, counts(entries, by_camera=False))

    from reidbench.report.pictures.previews import save_track_sheets
    from reidbench.runs.cache.entries import bounded
    from reidbench.video.align.decide import Given
    from reidbench.video.given_boxes import TrackFileOptions
    from reidbench.video.importing import Clip, ImportOptions, import_videos
    from reidbench.video.splitting import Splitting, what_is_known

    if shared_ids and not track_paths:
        raise UserError(
            "--shared-ids needs --tracks, since the detector numbers each clip's people afresh. Leave it "
            "out, and link the people afterwards with `reidbench data review`."
        )
    track_files = TrackFileOptions(named_class, box_format, box_size, first_frame, frame_stride, trust_boxes)
    if not track_paths and track_files != TrackFileOptions():
        raise UserError("The options for classes, boxes and frame numbers describe --tracks. Give it too.")
    splitting = Splitting(train_fraction, val_fraction, what_is_known(people, shared_ids))
    if people is None and count > 1:
        splitting.require_known_people()
    files = zip(visible_paths, infrared_paths, _for_each_clip(track_paths, count, "--tracks"), strict=True)
    clips = [
        Clip(*paths, visible_rate, infrared_rate, palette, Given(*given, trust_alignment))
        for paths, given in zip(files, zip(*by_hand, strict=True), strict=True)
    ]
    finder = people_finder(detector, detector_size, detector_rate, device, cache)
    commands = [frames_for] if isinstance(frames_for, str) else frames_for
    for command in commands:
        check_choice("command to write frames for", command, FramesFor)
    settings = ImportOptions(finder, track_files, splitting, shared_ids, commands, options)
    with bounded() if cache else nullcontext():
        entries = import_videos(clips, folder, settings, save_track_sheets)
    return _saved_footage(folder, entries)


def review_data(
    folder: str | Path, *, train_fraction: float | None = None, val_fraction: float | None = None
) -> SavedData:
    """Merge, name and drop the tracks of an import, as its `review/tracks.csv` says.

    The manifest is written again. The videos are not needed, and no crop is deleted.

    Args:
        folder: What `import_data` made from footage.
        train_fraction: The share of the identities that goes to the train split; by default the last given.
        val_fraction: The same for the val split.

    Returns:
        The folder, and its new counts.

    Example:
        >>> saved = reidbench.review_data("hall")
        >>> reidbench.run("hog", "single-shot", data=saved.path)
    """
    from reidbench.video.review import apply_review

    path = user_path(folder)
    return _saved_footage(path, apply_review(path, train_fraction, val_fraction))


def _saved_footage(folder: Path, entries: Sequence[Entry]) -> SavedData:
    is_too_brief = protocol_obstacle("later", Manifest().dataset("", folder, entries))
    return SavedData(folder, counts(entries, by_camera=False), "multi-shot" if is_too_brief else "later")


def people_finder(detector: str, size: int, rate: float, device: str, cache: bool) -> "PeopleFinder":
    """Turn the detector's options into a finder. It imports torch only when it first runs the detector."""
    from reidbench.runs.cache.detections import DetectionCache
    from reidbench.video.people import PeopleFinder
    from reidbench.video.tracking.scan import forget

    def torch_device() -> str:
        from reidbench.training.hardware import choose_device

        return choose_device(device)

    return PeopleFinder(detector, size, rate, DetectionCache() if cache else forget, torch_device)


def _existing_paths(paths: Paths) -> list[Path]:
    found = user_paths(paths)
    for path in found:
        if not path.exists():
            raise UserError(f"No such file or folder: {path}.")
    return found


def _for_each_clip(values: Sequence[Value], count: int, option: str) -> list[Value | None]:
    if len(values) not in (0, 1, count):
        raise UserError(f"Give {option} once for all the clips, or once for each of the {count}.")
    return [values[clip % len(values)] if values else None for clip in range(count)]
