import os
import shutil
import time
from pathlib import Path

import pytest

import reidbench
from reidbench import UserError
from reidbench._util import array_files as arrays
from toy_methods import CALLS, TINY, Thumbnail

CENTRED, GENERAL, STACKED = "toy_methods:Centred", "toy_methods:General", "toy_methods:Stacked"


def fits():
    return sum(call[0] == "fit" for call in CALLS)


def slow_down(monkeypatch):
    """Only signatures that were slow to make are kept."""
    embed = Thumbnail.embed
    monkeypatch.setattr(
        Thumbnail, "embed", lambda self, images: time.sleep(0.0021 * len(images)) or embed(self, images)
    )


def cached(pattern):
    return sorted(Path(os.environ["REIDBENCH_CACHE"]).rglob(pattern))


def test_training_is_reused_until_something_that_decides_it_changes(run):
    first = run(CENTRED)
    assert run(CENTRED).record.training == first.record.training
    run(CENTRED, "paired", set={"gain": 0.5})
    run(CENTRED, data_options=TINY | {"identities": 5})
    assert fits() == 1
    for count, change in enumerate(
        [{"seed": 1}, {"set": {"side": 4}}, {"data_options": TINY | {"seed": 1}}], 2
    ):
        run(CENTRED, **change)
        assert fits() == count


def test_slow_signatures_are_reused_and_kept_apart_by_parameter(run, monkeypatch):
    slow_down(monkeypatch)
    first = {method: run(method, "paired").metrics for method in (GENERAL, CENTRED)}
    CALLS.clear()
    for method in first:
        assert run(method, "paired").metrics == first[method]
        run(method, "single-shot")
    assert sum(count for name, count in CALLS if name == "embed") == 0
    assert run(CENTRED, "paired", set={"gain": 0}).metrics != first[CENTRED]


def test_a_model_is_trained_again_when_its_part_comes_out_differently(run, monkeypatch):
    run(STACKED), run(STACKED)
    assert CALLS.count("stacked") == 1
    part = next(path for path in cached("models/*/*.safetensors") if arrays.load_arrays(path)[0])
    state, header = arrays.load_arrays(part)
    arrays.save_arrays(part, {"mean": state["mean"] + 1e-3}, header)
    run(STACKED)
    assert CALLS.count("stacked") == 2


@pytest.mark.parametrize("damage", [lambda data: data[:40], lambda data: data[:-3] + b"\x01\x02\x03"])
def test_damaged_entries_are_made_again(run, monkeypatch, capsys, damage):
    slow_down(monkeypatch)
    first = run(CENTRED).metrics
    for path in cached("*.safetensors"):
        path.write_bytes(damage(path.read_bytes()))
    assert run(CENTRED).metrics == first
    assert capsys.readouterr().err.count("is damaged") == 2
    assert fits() == 2


def test_a_cache_that_cannot_be_written_costs_only_time(run, monkeypatch, capsys):
    Path("file").touch()
    monkeypatch.setenv("REIDBENCH_CACHE", "file/cache")
    assert run(CENTRED).record.training[0].weights
    assert "Nothing is added to the cache" in capsys.readouterr().err


def test_ctrl_c_while_writing_leaves_no_weights_and_no_record(run, monkeypatch):
    def interrupted(path, *_):
        with open(path, "wb") as file:
            file.write(b"half")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "write_bytes", interrupted)
        run(CENTRED, out="out")
    assert [
        path.name for path in cached("*") if path.is_file() and path.suffix not in (".lock", ".json")
    ] == []
    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(CENTRED, out="out")
    assert list(Path("out").iterdir()) == []


def test_weights_from_train_stand_in_for_training(run, cli, monkeypatch):
    reidbench.train(CENTRED, out="w.safetensors", data_options=TINY, set={"side": 4})
    expected = run(CENTRED, set={"side": 4, "gain": 0.5})
    monkeypatch.setenv("REIDBENCH_CACHE", "empty")
    result = run(CENTRED, weights="w.safetensors", set={"gain": 0.5})
    assert (result.metrics, result.record.training) == (expected.metrics, expected.record.training)
    assert fits() == 1
    for options, message in [
        ({"method": "osn"}, "belong to"),
        ({"method": CENTRED, "set": {"side": 8}}, "already trained"),
    ]:
        with pytest.raises(UserError, match=message):
            run(weights="w.safetensors", **options)
    assert run(CENTRED, weights="w.safetensors", split="val").record.split == "val"
    assert (
        Path("w.safetensors").stat().st_mode == Path(shutil.copyfile("w.safetensors", "copy")).stat().st_mode
    )
    with pytest.raises(UserError, match="already exists"):
        reidbench.train(CENTRED, out="w.safetensors", data_options=TINY)


def test_a_pickle_is_not_taken_for_weights(run):
    Path("w.pth").write_bytes(b"\x80\x04cos\nsystem\n(S'touch ran'\ntR.")
    with pytest.raises(UserError, match="not a safetensors file"):
        run(CENTRED, weights="w.pth")
    assert not Path("ran").exists()
