"""Read records, and check the figures that each one states against the ranks or values that it stores."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from reidbench._util.progress import notice, progress
from reidbench.errors import UserError
from reidbench.runs.provenance import FORMAT, Provenance
from reidbench.runs.record import FIGURES, DetectionRecord, Record, load_record, read_json
from reidbench.runs.translation_record import TranslationRecord
from reidbench.scoring.metrics import METRICS
from reidbench.scoring.resampling import interval

RECORDS = "records"  # a sub-folder in which every JSON file must be a record
_ROUNDING = 1e-9  # machines differ in the last bits of a sum
_FAULTS_SHOWN = 3
# Every record states these. Never add to them: a later metric is missing from the records before it.
_FIRST_METRICS = ("rank1", "rank5", "rank10", "rank20", "map", "minp", "nauc")


def differences(stated: Mapping[str, Any], found: Mapping[str, Any], tolerance: float) -> list[str]:
    return [
        f"{name} is {stated.get(name, 'missing')} in the record, and {found.get(name, 'missing')}"
        for name in {**stated, **found}
        if not (name in stated and name in found and _agree(stated[name], found[name], tolerance))
    ]


def _agree(stated: Any, found: Any, tolerance: float) -> bool:
    if stated == found:  # as nearly all are, and NumPy is slow to say so
        return True
    return np.shape(stated) == np.shape(found) and np.allclose(stated, found, 0, tolerance)


def load_sound_record(path: Path) -> Provenance:
    """The record in today's format. One whose figures are not those of its ranks or values is refused."""
    return _checked(load_record(path), path)


def load_figures(path: Path) -> Provenance:
    """As `load_sound_record`, but quicker and smaller, for readers that need the figures and not the ranks.

    A record whose checksum holds is as reidbench wrote it, so its ranks are not decoded.
    """
    record = load_record(path)
    is_current = record.format == FORMAT and record.metrics.keys() >= set(METRICS)
    if is_current and isinstance(record, Record) and record.checksum == record.figures_digest():
        return record
    checked = _checked(record, path)
    vars(checked).pop("scores", None)  # the decoded ranks, which `cached_property` keeps there
    return checked


def _checked(record: Provenance, path: Path) -> Provenance:
    """Return it in today's format, with today's metrics and intervals and no figure that its ranks lack."""
    try:
        faults = _faults(record)
    except (UserError, OverflowError) as error:
        raise UserError(f"{path}: {error}") from error
    if faults:
        raise UserError(f"{path}: {'; '.join(faults[:_FAULTS_SHOWN])}. Restore the record, or run it again.")
    figures = {name: getattr(record.scores, name) for name in FIGURES} if isinstance(record, Record) else {}
    return record.model_copy(update={"format": FORMAT, **figures})


def _faults(record: Provenance) -> list[str]:
    if isinstance(record, TranslationRecord | DetectionRecord):
        wrong = differences(record.metrics, record.means(), _ROUNDING)
        return [f"metrics.{text} by its values" for text in wrong]
    assert isinstance(record, Record)
    scores, faults = record.scores, []
    for field in FIGURES:
        stated, found = getattr(record, field), getattr(scores, field)
        if field == "intervals" and record.format == 1 and scores.identities > 1:  # percentile intervals
            found = {name: interval(values) for name, values in scores.resampled.items()}
        # A metric that only an earlier or a later reidbench knows cannot be checked, and is no fault.
        names = [name for name in found if name in stated or name in _FIRST_METRICS or field == "queries"]
        stated, found = ({name: side[name] for name in names if name in side} for side in (stated, found))
        faults += [f"{field}.{text} by its ranks" for text in differences(stated, found, _ROUNDING)]
    return faults


def read_records(
    folder: Path, load: Callable[[Path], Provenance] = load_sound_record
) -> tuple[dict[Path, Provenance], list[str]]:
    """The sound records, and what is wrong with the others."""
    paths, records, problems = _json_files(folder), {}, []
    with progress("Reading records", len(paths)) as advance:
        for path in paths:
            advance(1)
            try:
                records[path] = load(path)
            except UserError as error:
                if path.is_relative_to(folder / RECORDS) or not _is_other_json(path):
                    problems.append(str(error))
                else:
                    notice(f"{path} is not a record, so it is ignored.")
    if not (records or problems):
        raise UserError(f"There are no records in {folder}. Name the --out folder of `run` or `suite`.")
    return records, problems


def _json_files(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if name.endswith(".json") and not name.startswith(".")]
    return sorted(found, key=Path.as_posix)  # as text, since Windows orders paths without regard to case


def _is_other_json(path: Path) -> bool:
    """Such as the saved output of --json. A file that cannot be read may be a damaged record."""
    try:
        stored = read_json(path)
    except UserError:
        return False
    return not (isinstance(stored, dict) and "split_fingerprint" in stored)
