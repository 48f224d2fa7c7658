"""Broken records, suite files and weights files give a UserError, and nothing else."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mutations import mutated, spliced
from writers import TINY

import reidbench
from reidbench import UserError
from reidbench._util.array_files import load_arrays, save_arrays
from reidbench.runs.record import MAX_RECORD_BYTES, load_record

ROOT = Path(__file__).parents[2]
RECORDS = {
    "reid": ROOT / "tests/runs/stored/osn.json",
    "translation": next(ROOT.glob("leaderboards/records/mean-image.translation.*.json")),
}
quick_and_long = pytest.mark.parametrize("tries", [25, pytest.param(600, marks=pytest.mark.verify)])


def for_all(strategy, tries):
    """Run the decorated function at once."""
    options = settings(max_examples=tries, suppress_health_check=list(HealthCheck))
    return lambda check: options(given(strategy)(check))()


@quick_and_long
@pytest.mark.parametrize("kind", RECORDS)
def test_broken_records(kind, tries):
    valid = RECORDS[kind].read_bytes()
    other_seed = json.loads(valid) | {"seed": 1}  # which shares its row
    Path("boards").mkdir()
    Path("boards/sound.json").write_bytes(valid)
    Path("boards/other.json").write_text(json.dumps(other_seed))
    assert list(reidbench.leaderboard("boards").boards.values()) == [1]

    @for_all(mutated(other_seed).map(lambda record: json.dumps(record).encode()) | spliced(valid), tries)
    def _(content):
        shutil.rmtree("boards", ignore_errors=True)
        Path("boards").mkdir()
        sound, broken = Path("boards/sound.json"), Path("boards/broken.json")
        sound.write_bytes(valid), broken.write_bytes(content)
        for read in (lambda: load_record(broken), lambda: reidbench.leaderboard("boards")):
            try:
                read()
            except UserError as error:
                assert "broken.json" in str(error)
        with suppress(UserError):
            reidbench.compare(sound, broken)


@pytest.mark.parametrize("change", [{"timings": {"match": 1.7e308}}, {"queries": {"valid": 10**400}}])
def test_numbers_too_large_to_work_with(change):
    for seed in (0, 1):
        record = json.loads(RECORDS["reid"].read_bytes()) | change | {"seed": seed}
        Path(f"{seed}.json").write_text(json.dumps(record))
    with pytest.raises(UserError, match=r"0\.json"):
        reidbench.leaderboard(".")


def test_a_name_that_was_not_utf8_reaches_the_boards():
    Path("0.json").write_text(RECORDS["reid"].read_text().replace('"simulator"', r'"caf\udce9"'))
    assert list(reidbench.leaderboard(".").boards) == ["caf? (simulated), multi-shot"]


def test_a_tilde_that_names_nobody_is_part_of_the_name():
    assert (reidbench.new("mine", out="~nobody-at-all") / "README.md").exists()


def test_what_is_no_file_is_named():
    Path("boards").mkdir()
    Path("boards/gone.json").symlink_to("nowhere")
    with pytest.raises(UserError, match=r"Cannot read boards/gone\.json: No such file"):
        reidbench.leaderboard("boards")
    for path in ("boards", "nowhere"):
        with pytest.raises(UserError, match=f"Cannot read {path}"):
            reidbench.run("hog", "paired", weights=path)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on address space")
def test_huge_records_are_refused_under_a_memory_cap():
    Path("large.json").touch()
    os.truncate("large.json", MAX_RECORD_BYTES + 1)
    Path("swelling.json").write_text(f"[{'{},' * 4_000_000}0]")
    script = """
import os, resource, sys
from reidbench.errors import UserError
from reidbench.runs.record import load_record
cap = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE") + (100 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for name in sys.argv[1:]:
    try:
        load_record(name)
    except UserError as error:
        print(error)
"""
    said = subprocess.check_output([sys.executable, "-c", script, "large.json", "swelling.json"], text=True)
    assert "large.json is larger than 256 MB" in said and "not enough memory to read swelling.json" in said


SUITE = {
    "format": 1,
    "protocols": ["paired"],
    "seeds": [0],
    "precision": "auto",
    "methods": [
        "hog",
        {"name": "frail:Centred", "set": {}, "weights": "w"},
        {"name": "hog", "set": {"cell": 8}},
    ],
    "data": [
        {"name": "simulator", "split": "test", "options": TINY, "protocols": ["single-shot"]},
        {"name": "simulator", "options": TINY, "train_data": "simulator", "train_data_options": TINY},
    ],
}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(own)}" for key, own in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return "1979-05-27" if value is None else repr(value) if isinstance(value, float) else json.dumps(value)


def toml_file(table):
    return "\n".join(f"{json.dumps(key)} = {toml(value)}" for key, value in table.items()).encode()


@quick_and_long
def test_broken_suites(tries, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)  # so that sys.path is restored
    reidbench.train("frail:Centred", out="w", data_options=TINY)
    Path("suite.toml").write_bytes(toml_file(SUITE))
    assert {outcome.status for outcome in reidbench.suite("suite.toml", dry_run=True)} == {"pending"}

    @for_all(mutated(SUITE).map(toml_file) | spliced(toml_file(SUITE)), tries)
    def _(content):
        Path("suite.toml").write_bytes(content)
        try:
            reidbench.suite("suite.toml", dry_run=True)
        except UserError as error:
            assert "suite.toml" in str(error)


@quick_and_long
def test_damaged_weights_are_refused_or_unchanged(tries):
    options = {"data_options": TINY, "weights": "w"}
    reidbench.train("frail:Centred", out="w", data_options=TINY)
    expected = reidbench.run("frail:Centred", "paired", **options).metrics

    @for_all(spliced(Path("w").read_bytes()), 2 * tries)
    def _(content):
        Path("w").write_bytes(content)
        try:
            assert reidbench.run("frail:Centred", "paired", **options).metrics == expected
        except UserError as error:
            assert str(error).startswith("w ")


@quick_and_long
def test_edited_weights_with_a_right_checksum(tries):
    reidbench.train("frail:Network", out="w", data_options=TINY)
    arrays, header = load_arrays(Path("w"))
    save_arrays(Path("w"), arrays, header)
    assert reidbench.run("frail:Network", "paired", data_options=TINY, weights="w").metrics
    odd = st.sampled_from([None, np.zeros(0), np.array(-1), np.full((2, 2), np.nan), np.ones(3, bool)])
    replaced = st.dictionaries(st.sampled_from(sorted(arrays)), odd, min_size=1, max_size=1)

    @for_all(st.tuples(st.just({}), mutated(header)) | st.tuples(replaced, st.just(header)), tries)
    def _(edits):
        kept = {name: array for name, array in (arrays | edits[0]).items() if array is not None}
        save_arrays(Path("w"), kept, edits[1])
        with suppress(UserError):
            reidbench.run("frail:Network", "paired", data_options=TINY, weights="w")


def test_weights_with_an_impossible_training_time_are_refused():
    reidbench.train("frail:Centred", out="w", data_options=TINY)
    arrays, header = load_arrays(Path("w"))
    save_arrays(Path("w"), arrays, header | {"training": header["training"] | {"seconds": -1}})
    with pytest.raises(UserError, match="seconds"):
        reidbench.run("frail:Centred", "paired", data_options=TINY, weights="w")


def test_weights_in_a_type_that_numpy_lacks_are_named():
    import torch
    from safetensors.torch import save_file

    save_file({"a": torch.zeros(2).bfloat16()}, "w", {"reidbench_format": "1", "header": "{}"})
    with pytest.raises(UserError, match="w is damaged"):
        reidbench.run("osn", "paired", weights="w")
