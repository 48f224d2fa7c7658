"""Bring the JSON of an earlier release's record to today's form.

Format 1 (0.2.0) has no `options`. Its intervals are those of the percentile bootstrap, which
`load_sound_record` checks and then replaces. Format 2 (0.3.0) tells built-in models apart by their source
code, and does not list what the user overruled.
"""

import shlex
from contextlib import suppress
from itertools import pairwise
from typing import Any

from reidbench.runs.provenance import CALIBRATION_NOTE, builtin_key

_OVERRIDING_OPTIONS = ("allow_lookalikes", "unseen")
# What the built-in methods of those releases learnt from.
_LEARNS_FROM = {
    **dict.fromkeys(("osn", "tsn", "dzp", "tone", "tone-hcml", "bdtr"), "identities"),
    **dict.fromkeys(("agw", "caj", "deen", "pmt", "thermalgan-plus"), "identities"),
    **dict.fromkeys(("thermalgan", "translated", "dense"), "pairs"),
}
_OLD_CALIBRATION_NOTE = "Only one of the training data and this data is in °C; 0 to 1 stands for 15 to 40 °C."
_NOTE_CODES = {  # by how the note starts
    "Trained on other data: ": "outside_training",
    "Trained on ": "training_size",
    "Rank-1 is not clearly above the background control's": "not_above_control",
    CALIBRATION_NOTE: CALIBRATION_NOTE.code,
}


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """Fill in what the record's format lacks. The number of its format is left as it is."""
    if stored["format"] < 2:
        stored["options"] = _options_in(str(stored.get("command")))
    if stored["format"] < 3:
        with suppress(AttributeError, KeyError, TypeError):  # validation names the damaged field
            stored["overrides"] = [
                name for name in _OVERRIDING_OPTIONS if stored.get("options", {}).get(name)
            ]
            _code_notes(stored)
            for model in filter(None, (stored["method"], stored.get("synthesiser"))):
                _key_by_name(model)
            if stored["kind"] == "reid" and stored["method"]["builtin"] and stored["training"]:
                stored["method"]["learns_from"] = _LEARNS_FROM.get(stored["method"]["name"])
    return stored


def _code_notes(stored: dict[str, Any]) -> None:
    notes = [CALIBRATION_NOTE if note == _OLD_CALIBRATION_NOTE else note for note in stored.get("notes", [])]
    stored["notes"], stored["note_codes"] = notes, {}
    for note in notes:
        if code := next((code for start, code in _NOTE_CODES.items() if note.startswith(start)), None):
            stored["note_codes"][note] = code


def _key_by_name(model: dict[str, Any]) -> None:
    model["builtin"] = model["distribution"].startswith("reidbench ")
    if model["builtin"] and model["key"]:
        model["key"] = builtin_key(model["name"], model["version"], model["parameters"])


def _options_in(command: str) -> dict[str, Any]:
    """Read a command line. Each value comes back as text, as `--set` takes it."""
    options: dict[str, Any] = {}
    with suppress(ValueError):  # the line was damaged, which changes no figure
        for flag, value in pairwise([*shlex.split(command), "--"]):
            key = flag.removeprefix("--").replace("-option", "-options").replace("-", "_")
            if not flag.startswith("--"):
                continue
            if key in ("set", "detector") or key.endswith("_options"):
                name, _, text = value.partition("=")
                options.setdefault(key, {})[name] = text
            elif key == "test":
                options.setdefault(key, []).append(value)
            else:
                options[key] = True if value.startswith("--") else value
    return options
