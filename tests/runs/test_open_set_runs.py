"""Open-set protocols, from their draws to records, comparisons and tables."""

import json
from pathlib import Path

import numpy as np
import pytest

import brute_force
import reidbench
from made_up import dataset, pairs, protocol_file
from recorded import record, save
from reidbench import UserError
from reidbench.data.open import open_dataset
from reidbench.protocol.folds import make_folds
from reidbench.protocol.schema import load_protocol
from reidbench.runs.verification import load_sound_record
from toy_methods import TINY, Thumbnail

SMALL = TINY | {"identities": 8, "pairs": 80}


def trials_of(entries, text="", extends="open-set"):
    """Each trial's probes and gallery, as sets of entries."""
    (fold,) = make_folds(load_protocol(protocol_file(text, extends)), dataset(entries))
    return [[{entries[i] for i in side} for side in (trial.probes, trial.gallery)] for trial in fold.trials]


def absent(probes, gallery):
    return frozenset({entry.identity for entry in probes} - {entry.identity for entry in gallery})


def test_each_trial_is_that_of_multi_shot_without_other_people():
    entries = pairs(people=20)
    opened = trials_of(entries)
    for (probes, gallery), closed in zip(
        opened, trials_of(entries, "trials = 20", "multi-shot"), strict=True
    ):
        assert probes == closed[0] and gallery < closed[1] and len(absent(probes, gallery)) == 10
    assert len({absent(*trial) for trial in opened}) == 20
    assert trials_of(entries[::-1]) == opened
    assert absent(*trials_of(entries, "seed = 1")[0]) != absent(*opened[0])


@pytest.mark.parametrize(("share", "count"), [(0.001, 1), (0.34, 2), (0.999, 5)])
def test_someone_is_absent_and_someone_is_not(share, count):
    assert {len(absent(*trial)) for trial in trials_of(pairs(people=6), f"absent = {share}")} == {count}


def test_a_share_of_zero_takes_those_who_have_no_gallery_image():
    entries = [entry for entry in pairs() if (entry.identity, entry.modality) != ("test2", "infrared")]
    assert {absent(*trial) for trial in trials_of(entries, "absent = 0")} == {frozenset({"test2"})}
    for people, text in ((6, "absent = 0"), (1, "")):
        with pytest.raises(UserError, match="everyone who has a probe is in the gallery"):
            trials_of(pairs(people), text)


@pytest.mark.parametrize("share", ["1", "50", "-0.1", "true", '"half"', "nan"])
def test_a_share_that_is_none_is_refused(share):
    with pytest.raises(UserError, match="absent"):
        load_protocol(protocol_file(f"absent = {share}"))


def test_a_run_and_its_features_and_distances_give_the_figures_of_plain_loops(run):
    data, protocol = open_dataset("simulator", SMALL), protocol_file("trials = 6", "open-set")
    (fold,) = make_folds(load_protocol(protocol), data)
    tested = [i for i, entry in enumerate(data.entries) if entry.split == "test"]
    vectors = Thumbnail().embed([data.reader.image(data.entries[i]) for i in tested])
    distances, mated, strangers = brute_force.distance_matrix(vectors, vectors, "cosine"), [], []
    for trial in fold.trials:
        people = [data.entries[i].identity for i in trial.gallery]
        for probes in trial.probe_sets:
            row = distances[np.ix_(*(np.searchsorted(tested, own) for own in (probes, trial.gallery)))].min(0)
            if (person := data.entries[probes[0]].identity) in people:
                mated.append(brute_force.top_match(list(zip(row, people, strict=True)), person))
            else:
                strangers.append(row.min())

    pool = {"paths": [data.entries[i].path for i in tested], "data": "simulator", "data_options": SMALL}
    stored = load_sound_record(run(Thumbnail, protocol, data_options=SMALL, out="results").files["record"])
    rates = stored.dir_curve["false_alarm_rate"]
    expected = [brute_force.identification_rate(mated, strangers, rate) for rate in rates]
    assert len(set(expected)) > 2
    for found in (
        stored,
        reidbench.score(features=vectors, protocol=protocol, **pool),
        reidbench.score(distances=distances, protocol=protocol, matrix="distances", **pool),
    ):
        assert found.dir_curve["dir"] == pytest.approx(expected)
        assert found.queries == {"valid": 24, "skipped": 0, "absent": 24}


def test_tracks_of_mixed_modalities_can_be_an_open_set_and_be_re_ranked(run):
    options = {"identities": 4, "train_identities": 0, "val_identities": 0, "cameras": 3, "frames": 2}
    protocol = protocol_file("absent = 0.5\ntrials = 2", "tracks-mixed")
    result = run(Thumbnail, protocol, data="simulator-tracks", data_options=options, rerank=True, out="out")
    stored = load_sound_record(result.files["record"])
    assert stored.queries["absent"] and "visible-to-infrared.dir_far10" in stored.modality_metrics
    assert "would not carry over" in str(stored.notes)


@pytest.mark.parametrize(
    ("field", "name", "value"),
    [("metrics", "dir_far10", 0.987), ("dir_curve", "dir", [1.0]), ("thresholds", "dir_far1", [9.0])],
)
def test_a_record_whose_figures_were_edited_is_refused(field, name, value):
    (path,) = save(Path(), record(protocol="open-set"))
    stored = json.loads(path.read_text())
    stored[field][name] = value
    path.write_text(json.dumps(stored))
    with pytest.raises(UserError, match=f"{field}.{name}"):
        load_sound_record(path)


def test_files_with_absent_queries_are_scored_compared_and_tabled(cli):
    rng, query_ids, gallery_ids = np.random.default_rng(0), np.arange(200).repeat(2), np.arange(100)
    good = rng.normal(size=(400, 100)) - 4 * (query_ids[:, None] == gallery_ids)
    # An offset for each query changes no rank, and spoils every threshold.
    for name, distances in (("good", good), ("offset", good + rng.normal(0, 5, (400, 1)))):
        np.savez(name, distances=distances, query_ids=query_ids, gallery_ids=gallery_ids)
        options = ("--rule", "plain", "--name", name, "--test-set", "mine", "--out")
        assert "DIR@10%" in cli("score", f"{name}.npz", "--open-set", *options, "open").output
        assert "DIR" not in cli("score", f"{name}.npz", *options, "closed").output
    opened, closed = (sorted(Path(folder).iterdir()) for folder in ("open", "closed"))
    assert "--open-set" in load_sound_record(opened[0]).command

    assert "A, good (from features), is better in DIR@10%" in cli("compare", *opened).output
    assert reidbench.compare(*opened, metric="rank1").better is None
    with pytest.raises(UserError, match="differ in their protocol"):
        reidbench.compare(opened[0], closed[0])
    with pytest.raises(UserError, match="Only open-set records"):
        reidbench.compare(*closed, metric="dir_far1")

    heading, row = reidbench.table("open", "closed", format="csv").splitlines()[:2]
    assert (heading.count("DIR@10%"), heading.count("mAP"), heading.count("Rank-1")) == (1, 1, 2)
    assert f"{100 * load_sound_record(opened[0]).metrics['dir_far10']:.2f}" in row
    assert r"DIR@1\%" in reidbench.table("open", "closed", metrics="DIR@1%")
    with pytest.raises(UserError, match="Only open-set records"):
        reidbench.table("closed", metrics="dir_far1")


def test_a_suite_shows_the_open_set_figures_where_there_are_any(cli):
    Path("suite.toml").write_text(
        'format = 1\nmethods = ["hog"]\nprotocols = ["open-set", "single-shot"]\n'
        '[[data]]\nname = "simulator"\n'
        "options = { identities = 4, pairs = 24, train_identities = 0, val_identities = 0 }\n"
    )
    heading, opened, closed = cli("suite", "suite.toml", "--out", "out").stdout.splitlines()[:3]
    assert "DIR@10%" in heading and [line.split("  hog")[0].count(".") for line in (opened, closed)] == [4, 2]
