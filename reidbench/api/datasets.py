"""`reidbench.check_data`, `simulate_data` and `fetch_data`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from reidbench._util.files import check_not_input, png_path, user_path
from reidbench.data.check import LEGEND, Count, check_dataset, counts, sheet_rows
from reidbench.data.dataset import Dataset
from reidbench.errors import UserError, unknown
from reidbench.protocol.packages import protocol_names

if TYPE_CHECKING:
    from reidbench.tasks.scenery_check import SceneryCheck

Download = Literal["m3svd", "sysu-split"]


@dataclass(frozen=True)
class DataReport:
    """What `check_data` found.

    Attributes:
        dataset: The data set, without any rows that could not be opened.
        counts: The identities, images and pairs of each split and camera.
        problems: Faults that would stop a run, or make its result wrong.
        warnings: Oddities that a run accepts.
        infrared_range: The lowest and highest infrared values, or None if no infrared image was read.
        protocols: For each installed protocol, why it does not apply, or "" if it does.
        sheet: The contact sheet's path, if one was written.
        scenery: What the background alone scores, or None if no match shares a camera with its query.
    """

    dataset: Dataset
    counts: list[Count]
    problems: list[str]
    warnings: list[str]
    infrared_range: tuple[float, float] | None
    protocols: dict[str, str]
    sheet: Path | None
    scenery: "SceneryCheck | None" = None


@dataclass(frozen=True)
class SavedData:
    """What `import_data`, `review_data`, `simulate_data` or `fetch_data` wrote.

    Attributes:
        path: The folder that holds the files.
        counts: The identities, images and pairs of each split.
        protocol: For footage, the protocol to score it under: "later", or "multi-shot" if it is too brief.
    """

    path: Path
    counts: list[Count]
    protocol: str | None = None


def check_data(
    data: str | Path,
    *,
    data_options: Mapping[str, Any] | None = None,
    sheet: str | Path | None = None,
    out: str | Path | None = None,
) -> DataReport:
    """Read every image of a data set, and list all that is wrong with it.

    Args:
        data: A data set's name, its folder or its manifest.
        data_options: The data set's options, such as `{"infrared_scale": 0.01}`.
        sheet: A .png file to write the contact sheet to.
        out: A folder to write the contact sheet to, as NAME-sheet.png, if `sheet` is not given.
            With neither, no sheet is written.

    Returns:
        The counts, problems and warnings, and which protocols apply. Faulty rows and images are listed in
        `problems`, and raise no error.

    Example:
        >>> report = reidbench.check_data("my-data", sheet="sheet.png")
        >>> report.problems
        []
    """
    from reidbench.data.open import files_of
    from reidbench.report.pictures.drawing import Tile, check_replaceable, save_sheet
    from reidbench.tasks.scenery_check import check_scenery

    target = png_path(sheet, "--sheet") if sheet else None
    if target:
        check_replaceable(target, "--sheet")  # `files_of` below misses the files of faulty rows
    findings = check_dataset(data, data_options or {})
    dataset = findings.dataset
    if target is None and out is not None:
        target = user_path(out) / (re.sub(r"[^\w-]+", "-", dataset.name) + "-sheet.png")
    if target:
        check_not_input(target, files_of(dataset, data), "--sheet")
        rows = sheet_rows(dataset.reader, findings.readable)
        tiles = [[Tile(*tile) if tile else None for tile in row] for row in rows]
        save_sheet(tiles, target, f"{dataset.name}: {LEGEND}")
    scenery = None if findings.problems else check_scenery(dataset)
    return DataReport(
        dataset=dataset,
        counts=counts(dataset.entries),
        problems=findings.problems,
        warnings=[*(scenery.warnings() if scenery else ()), *findings.warnings],
        infrared_range=findings.infrared_range,
        protocols={name: protocol_obstacle(name, dataset) for name in protocol_names()},
        sheet=target,
        scenery=scenery,
    )


def simulate_data(
    out: str | Path,
    *,
    identities: int | None = None,
    pairs: int | None = None,
    train_identities: int | None = None,
    val_identities: int | None = None,
    seed: int | None = None,
) -> SavedData:
    """Write the simulator's images and their manifest to a folder.

    Args:
        out: A new or empty folder.
        identities: The number of test identities; by default 100.
        pairs: The number of test pairs in all; by default 16 for each identity.
        train_identities: The number of identities in the train split; by default 400.
        val_identities: The number of identities in the val split; by default 100.
        seed: Chooses the people and cameras; by default 0.

    Returns:
        The new folder, which can be given as `data`, and its counts.

    Example:
        >>> saved = reidbench.simulate_data("small", identities=10, train_identities=0, val_identities=0)
        >>> saved.counts[0].pairs
        160
    """
    from reidbench.data.simulator import save_simulated

    sizes = {"identities": identities, "train_identities": train_identities, "val_identities": val_identities}
    settings, folder = {**sizes, "pairs": pairs, "seed": seed}, user_path(out)
    entries = save_simulated(folder, {name: value for name, value in settings.items() if value is not None})
    return SavedData(folder, counts(entries, by_camera=False))


def fetch_data(name: Download, *, source: str | Path | None = None) -> SavedData:
    """Download public data into the cache, and check its hashes. Files that are there already are kept.

    Args:
        name: "m3svd" for M3SVD's people, which `data="m3svd"` then opens, or "sysu-split" for SYSU-MM01's
            split files.
        source: A folder or a URL to use in place of the authors' repository.

    Returns:
        The folder in the cache, and its counts. The split files have no counts.

    Example:
        >>> reidbench.fetch_data("m3svd")
        >>> reidbench.run("hog", "single-shot", data="m3svd")
    """
    from reidbench.data.layouts import sysu
    from reidbench.video import m3svd

    mirror = None if source is None else str(source)
    if name == "m3svd":
        return SavedData(m3svd.fetch(mirror), counts(m3svd.M3svd().open(None).entries, by_camera=False))
    if name == "sysu-split":
        return SavedData(sysu.fetch_split(mirror), [])
    raise unknown("download", name, get_args(Download))


def protocol_obstacle(protocol: str, dataset: Dataset) -> str:
    """Say why the protocol does not apply to the data set, or return "" if it does."""
    from reidbench.protocol.folds import make_folds
    from reidbench.protocol.schema import load_protocol

    try:
        make_folds(load_protocol(protocol).model_copy(update={"trials": 1}), dataset)  # one trial is enough
    except UserError as error:
        return str(error)
    return ""
