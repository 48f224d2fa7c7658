"""The command that repeats a record, with what must be fetched or supplied before it works."""

from pathlib import PurePosixPath

from reidbench._util import registry
from reidbench.report.descriptions import Descriptions
from reidbench.runs.record import Provenance, setting_text

# Options that name the user's own files, and what those must be.
_INPUTS = {
    "path": "a YOLO folder of real training frames",
    "backgrounds": "pictures of the scene with nobody in it",
    "more": "a YOLO folder of further real frames",
    "test": "labelled test frames, as YOLO folders",
    "file": "saved features or distances",
    "data": "the data set",
    "train_data": "the training data",
    "weights": "the trained weights",
    "protocol": "the protocol file",
}
_DATA_OPTIONS = ("data", "train_data")


def command_lines(record: Provenance, descriptions: Descriptions) -> list[str]:
    """The record's command, after those that fetch its data."""
    names = (str(record.options.get(option)) for option in _DATA_OPTIONS)
    fetches = dict.fromkeys(descriptions.data_named(name).fetch for name in names)
    return [*filter(None, fetches), record.command]


def prerequisites(record: Provenance, descriptions: Descriptions) -> list[str]:
    """Say which files the command reads, and where they come from if that is known."""
    inputs = [
        f"{_listed(value)} ({meaning})"
        for option, meaning in _INPUTS.items()
        if (value := _value(record, option)) and not _is_built_in(option, value)
    ]
    names = dict.fromkeys([record.data.name, *(fold.data.name for fold in record.training)])
    setup = [descriptions.data_named(name).setup for name in names]
    reads = f"First provide these, in the folder where you run the command: {'; '.join(inputs)}."
    return list(filter(None, [reads if inputs else "", *setup]))


def _value(record: Provenance, option: str) -> object:
    if option == "path" and record.kind == "detection" and option not in record.options:
        return "".join(record.command.split()[2:3])  # format 1 kept only the options that have flags
    return record.options.get(option)


def _listed(value: object) -> str:
    return ", ".join(map(setting_text, value if isinstance(value, list) else [value]))


def _is_built_in(option: str, value: object) -> bool:
    if option == "protocol":
        return PurePosixPath(str(value)).suffix != ".toml"
    return option in _DATA_OPTIONS and str(value) in registry.registered("dataset")
