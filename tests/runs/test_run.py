import getpass
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import pytest

import reidbench
from reidbench import EmbeddingMethod, Method, UserError
from reidbench.api.resolve import Resolver
from reidbench.data.open import open_dataset
from reidbench.runs.examples import read_examples
from reidbench.runs.record import load_record
from toy_methods import CALLS, TINY, Centred, General, Thumbnail

TINY_FLAGS = [word for key, value in TINY.items() for word in ("--data-option", f"{key}={value}")]


def test_a_run_leaves_a_table_a_record_and_two_pictures(cli):
    result = cli("run", "--method", "hog", "--protocol", "multi-shot", *TINY_FLAGS)
    assert "Rank-1" in result.stdout
    assert "simulated" in result.stdout
    (path,) = Path("results").glob("*.json")
    record = load_record(path)
    assert record.scores.metrics == record.metrics
    assert record.chance["rank1"] == pytest.approx(1 / 12)
    for picture in ("cmc", "matches"):
        assert PIL.Image.open(path.with_suffix(f".{picture}.png")).width > 500


def test_the_recorded_command_repeats_the_run(cli, run):
    record = run("hog", set={"cell": 16}, seed=3, split="val", rerank=True).record
    again = json.loads(cli(*shlex.split(record.command)[1:], "--json").stdout)
    assert again["metrics"] == record.metrics
    assert again["queries"]["valid"] == 20


def test_json_stays_clean_when_a_plugin_prints(cli):
    Path("chatty.py").write_text(
        "from reidbench_plugins.hog import Hog\n"
        "class Chatty(Hog):\n    def embed(self, images):\n"
        "        print('hi')\n        return super().embed(images)\n"
    )
    result = cli("run", "--method", "chatty:Chatty", "--protocol", "paired", *TINY_FLAGS, "--json")
    assert json.loads(result.stdout)["cmc"][-1] == 1


def test_a_record_holds_no_path_and_no_user(folder, monkeypatch, tmp_path_factory):
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    manifest = folder / "manifest.csv"
    text = (
        reidbench.run(Centred, "paired", data=manifest, train_data=manifest, out="out")
        .files["record"]
        .read_text()
    )
    assert str(folder.parent) not in text
    assert f"/{getpass.getuser()}" not in text


def test_a_method_sees_nothing_of_the_test_identities(run):
    seen = {"labels": set(), "pixels": set(), "order": []}

    class Spy(Thumbnail):
        def fit(self, train, val):
            for sample in [*train, *val]:
                seen["labels"] |= {sample.identity, sample.twin.identity}
                seen["pixels"].add(sample.image.pixels.tobytes())

        def embed(self, images):
            assert all(
                vars(image).keys() == {"pixels", "modality", "calibrated", "_file_bytes"} for image in images
            )
            seen["order"] += [image.pixels.tobytes() for image in images]
            return super().embed(images)

    run(Spy, "paired")
    data = open_dataset("simulator", TINY)
    owners = {data.reader.image(e).pixels.tobytes(): e.identity for e in data.entries if e.split == "test"}
    assert len(seen["labels"]) == 10
    assert seen["labels"].isdisjoint(owners.values())
    assert seen["pixels"].isdisjoint(owners)
    assert sorted(seen["order"]) == sorted(owners), "each image is described once"
    order = np.array([owners[pixels] for pixels in seen["order"]])
    assert np.mean(order[1:] == order[:-1]) < 0.2, "neighbours in a batch are strangers"


def test_places_in_the_lists_do_not_give_the_answer_away(run):
    class Diagonal(Method):
        def describe(self, images):
            return [0] * len(images)

        def distances(self, probes, gallery):
            return np.abs(np.linspace(0, 1, len(probes))[:, None] - np.linspace(0, 1, len(gallery)))

    assert run(Diagonal, "paired", data_options=TINY | {"pairs": 120}).metrics["rank1"] < 0.2


@pytest.mark.parametrize("protocol", ["single-shot", "multi-shot", "paired"])
def test_a_constant_method_scores_chance(run, protocol):
    class Constant(EmbeddingMethod):
        def embed(self, images):
            return np.full((len(images), 37), 0.3)

    result = run(Constant, protocol)
    assert result.metrics == pytest.approx(result.record.chance)
    assert result.metrics["rank1"] == pytest.approx(1 / 12)


def test_knowing_a_probes_twin_helps_only_in_the_paired_protocol(run):
    data = open_dataset("simulator", TINY)
    pairs = {data.reader.image(entry).pixels.tobytes(): entry.pair for entry in data.entries}

    class TwinOracle(Method):
        def describe(self, images):
            return [pairs[image.pixels.tobytes()] for image in images]

        def distances(self, probes, gallery):
            return (np.array(probes)[:, None] != np.array(gallery)).astype(float)

    assert run(TwinOracle, "paired").metrics["rank1"] == 1
    for protocol in ("single-shot", "multi-shot"):
        assert run(TwinOracle, protocol).metrics["rank1"] == pytest.approx(1 / 12)


def test_both_contracts_give_the_same_scores_and_the_pictured_matches_agree_with_them(run):
    assert run(General).metrics == pytest.approx(run(Thumbnail).metrics)
    record, dataset = run(Thumbnail, out="out").record, Resolver().dataset("simulator", TINY)
    first, entries = record.scores.trials[0], dataset.entries
    ranks = dict(zip(first.identities, first.match_ranks, strict=True))
    examples = read_examples(record.examples, dataset)
    assert len(examples) == 12
    for probes, matches in examples:
        wanted, found = entries[probes[0]].identity, [entries[match].identity for match in matches]
        assert (found.index(wanted) + 1 if wanted in found else 11) == min(ranks[wanted], 11)


def test_images_may_have_different_numbers_of_vectors(run):
    class Variants(Thumbnail):
        def describe(self, images):
            rows = super().describe(images)
            return [
                np.stack([r, -r]) if i.modality == "visible" else r for r, i in zip(rows, images, strict=True)
            ]

    assert run(Variants).metrics == pytest.approx(run(Thumbnail).metrics)


def test_hash_seeds_and_row_order_change_nothing(folder):
    header, *rows = (folder / "manifest.csv").read_text().splitlines()
    records = []
    for seed, ordered in enumerate([rows, rows[::-1]]):
        (folder / "manifest.csv").write_text("\n".join([header, *ordered]))
        command = [sys.executable, "-m", "reidbench", "run", "--method", "hog", "--protocol", "multi-shot"]
        environment = os.environ | {"PYTHONHASHSEED": str(seed)}
        subprocess.run(
            [*command, "--data", folder, "--out", str(seed)], env=environment, check=True, capture_output=True
        )
        (path,) = Path(str(seed)).glob("*.json")
        records.append((path.name, load_record(path).model_dump(exclude={"created", "timings", "examples"})))
    assert records[0] == records[1]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--method", "hgo"], "Unknown method 'hgo'"),
        (["--method", "nowhere:Thing"], "No module named 'nowhere'"),
        (["--method", "json:JSONDecoder"], "not a subclass of reidbench.methods.method.Method"),
        (["--method", "hog", "--set", "cel=4"], "Did you mean 'cell'?"),
        (["--method", "hog", "--set", "cell=big"], "valid integer"),
        (["--method", "thermalgan", "--set", "preset=huge"], "Available: paper, quick"),
        (["--method", "thermalgan", "--set", "size=100,64"], "multiple of 32"),
        (["--method", "thermalgan", "--set", "kl_weight=0"], "gan_vae_weight must be 0"),
        (["--method", "hog", "--train-data", "nope.csv"], "No such file"),
        (["--method", "thermalgan", "--rerank"], "for embedding methods"),
        (["--method", "osn", "--device", "abacus"], "Cannot use device 'abacus'"),
        (["--method", "osn", "--data-option", "train_identities=0"], "learns from identities"),
        (["--method", "thermalgan", "--data-option", "train_identities=0"], "--train-data"),
    ],
)
def test_mistakes_are_named(cli, arguments, expected):
    result = cli("run", "--protocol", "paired", *TINY_FLAGS, *arguments)
    assert result.exit_code == 1
    assert expected in result.stderr


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:200])])
def test_a_missing_or_corrupt_image_is_named(cli, folder, damage):
    victim = next(
        path
        for path in sorted(folder.rglob("*.png"))
        if "test" in path.name and "mask" not in str(path.parent.name)
    )
    damage(victim)
    result = cli("run", "--method", "hog", "--protocol", "paired", "--data", folder)
    assert result.exit_code == 1
    assert victim.name in result.stderr
    assert not list(Path().glob("results/*"))


def test_test_people_in_the_training_data_are_refused(folder):
    text = (folder / "manifest.csv").read_text()
    (folder / "leaky.csv").write_text(text.replace(",test,", ",train,"))
    with pytest.raises(UserError, match=r"test images or identities|both have identities"):
        reidbench.run(Centred, "paired", data=folder / "manifest.csv", train_data=folder / "leaky.csv")
    (folder / "shared.csv").write_text(text.replace(",train0000,", ",test0000,"))
    with pytest.raises(UserError, match="'test0000' is in both"):
        reidbench.run("hog", "paired", data=folder / "shared.csv")
    assert not CALLS


def test_renaming_or_unmasking_does_not_hide_a_leak(folder, cli):
    table = pd.read_csv(folder / "manifest.csv", dtype=str)
    test = table[table.split == "test"]
    early = test.pair.str[-3:] < "008"
    test[early].to_csv(folder / "test.csv", index=False)
    test[~early].assign(split="train").to_csv(folder / "other-frames.csv", index=False)
    test.assign(split="train", identity="x" + test.identity, mask="").to_csv(
        folder / "renamed.csv", index=False
    )
    for name in ("other-frames.csv", "renamed.csv"):
        reidbench.train(Centred, data=folder / name, out=name)
        for source in ({"train_data": folder / name}, {"weights": name}):
            with pytest.raises(UserError, match=r"test images or identities|both have identities"):
                reidbench.run(Centred, "paired", data=folder / "test.csv", **source)

    test.assign(identity=test.identity.str.replace("test", "train")).to_csv(folder / "test.csv", index=False)
    options = {"train_data": "simulator", "train_data_options": TINY}
    notes = reidbench.run(Centred, "paired", data=folder / "test.csv", **options).record.notes
    assert any(note.startswith("6 test identities have namesakes") for note in notes)


def test_outside_training_is_flagged(folder):
    record = reidbench.run(
        Centred, "paired", data=folder, train_data="simulator", train_data_options=TINY
    ).record
    assert record.outside_training
    assert record.training[0].data.simulated
    assert not reidbench.run(Centred, "paired", data=folder).record.outside_training


@pytest.mark.parametrize(("change", "expected"), [({"format": 99}, "Upgrade"), ({"trials": []}, "damaged")])
def test_records_that_cannot_be_read_say_why(run, change, expected):
    path = run(Thumbnail, out=".").files["record"]
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UserError, match=expected):
        load_record(path)
