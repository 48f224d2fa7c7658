"""The JSON file of options beside a manifest, and what video imports of earlier releases leave out of it."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from reidbench.data.dataset import Entry
from reidbench.data.io.tables import read_text
from reidbench.errors import UserError

FORMAT = 1
_MOST_BYTES = 2**20
# 0.3.0 kept these two facts only as notes.
_UNVERIFIED_NOTE = "Unverified split: the tracks were split by time"
_UNREVIEWED_NOTE = re.compile(r"Model-labelled tracks: (\d[\d,]*) of the ")


def side_file(manifest: Path) -> Path:
    return manifest.with_suffix(".reidbench.json")


def write_side_file(manifest: Path, options: Mapping[str, Any]) -> None:
    side_file(manifest).write_text(json.dumps({"format": FORMAT, **options}, indent=2) + "\n")


def read_side_file(manifest: Path) -> dict[str, Any]:
    """Return the options that are stored with a manifest, in today's form. It need not have a side file."""
    path = side_file(manifest)
    options = _parsed(path) if os.path.lexists(path) else {}
    if isinstance(cameras := options.get("dark_cameras"), list):
        options["dark_cameras"] = [str(camera) for camera in cameras]
    if "recordings" not in options:
        options["recordings"] = _recordings_in_alignments(manifest.absolute().parent)
    if isinstance(options.get("notes"), list):
        _read_facts_from_notes(options)
    return options


def _parsed(path: Path) -> dict[str, Any]:
    from pydantic_core import from_json

    text = read_text(path, _MOST_BYTES)
    try:
        options = from_json(text)  # unlike `json`, it refuses half a character and endless nesting
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(options, dict) or options.pop("format", None) != FORMAT:
        raise UserError(
            f'{path} must be a JSON object with "format": {FORMAT}. A higher format needs a newer reidbench.'
        )
    return options


def _recordings_in_alignments(folder: Path) -> dict[str, str]:
    """0.3.0 kept a recording's hash only in its camera's alignment file. Whole frames lie a folder deeper."""
    imported = folder.parent if folder.name == "frames" else folder
    recordings = {}
    if (imported / "review" / "import.json").is_file():
        for path in sorted((imported / "alignment").glob("*.json")):
            with suppress(ValueError, LookupError, TypeError):  # a file that the import did not write
                if footage := json.loads(read_text(path, _MOST_BYTES))["footage"]:
                    recordings[path.stem] = str(footage)
    return recordings


def _read_facts_from_notes(options: dict[str, Any]) -> None:
    others = []
    for note in options["notes"]:
        if str(note).startswith(_UNVERIFIED_NOTE):
            options.setdefault("unverified_split", True)
        elif unreviewed := _UNREVIEWED_NOTE.match(str(note)):
            options.setdefault("unreviewed_tracks", int(unreviewed[1].replace(",", "")))
        else:
            others.append(note)
    options["notes"] = others


def is_split_by_track(entries: Sequence[Entry]) -> bool:
    """Whether these rows, which have no track column, are a video import that 0.2.0 split.

    It made each track an identity, unless it was given --shared-ids, and gave each a split at random.
    """
    are_crops = all(entry.path == f"{entry.modality}/{entry.pair}.png" for entry in entries)
    return (
        are_crops
        and all(entry.pair.startswith(f"{entry.camera}_") for entry in entries)
        and any(entry.identity == entry.pair.rpartition("_")[0] for entry in entries)
        and len({entry.split for entry in entries}) > 1
    )
