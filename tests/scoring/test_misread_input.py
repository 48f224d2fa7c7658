"""Input that would give a wrong score is corrected or refused, and valid input that resembles it is not."""

from pathlib import Path

import h5py
import numpy as np
import pytest

import brute_force
from made_up import dataset, pairs, protocol_file, reference
from reidbench import UserError, dropin, score
from reidbench.data.dataset import Dataset, Entry
from reidbench.data.io.array_files import MatFile

RANDOM = np.random.default_rng(0)
PEOPLE = RANDOM.normal(size=(50, 16))
QUERIES, GALLERY = (PEOPLE[np.arange(size) % 50] + RANDOM.normal(size=(size, 16)) for size in (50, 200))
IDS = {"query_ids": np.arange(50), "gallery_ids": np.arange(200) % 50}
LABELS = IDS | {"query_cameras": np.tile([3, 6], 25), "gallery_cameras": np.repeat([1, 2, 4, 5], 50)}
BASE = LABELS | {"query_features": QUERIES, "gallery_features": GALLERY}
DISTANCES = brute_force.distance_matrix(QUERIES, GALLERY, "cosine")


def assert_right(scores, rule="sysu"):
    expected = brute_force.evaluate(rule, "step", distances=DISTANCES, **LABELS)[0]
    assert scores.metrics == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("base.npz", "--rule sysu", ("86.00", "74.35")),
        ("NxDx1.npz", "--rule sysu", ("86.00", "74.35")),
        ("cams0.npz", "--rule sysu", ("needs cameras 1, 2, 3, 4, 5, 6",)),
        ("padded_one_side.npz", "--rule sysu", ("'00'", "'0'", "--as-given labels")),
        ("similarities.npz", "--rule plain", ("far below chance", "--matrix similarities")),
        ("self-match.npz", "--rule plain", ("--self-matches hide",)),
        ("self-match.npz", "--rule plain --self-matches hide", ("6.00", "3.31")),
        ("distmat.mat", "--rule market", ("100.00", "91.67")),
        ("pointer.mat", "--rule sysu", ("Git LFS pointer",)),
    ],
)
def test_the_collected_cases(name, options, expected, shared, cli):
    result = cli("score", shared / "cases/features" / name, *options.split())
    assert all(text in result.output for text in expected)
    assert result.exit_code == (0 if expected[0][0].isdigit() else 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda array: array[..., None],
        lambda array: array[..., None, None],
        lambda array: array[None],
        lambda array: array[None, :, :, None],
        lambda array: array[:, None],
        np.transpose,
    ],
)
def test_spare_and_swapped_axes(change):
    sides = {"query_features": change(QUERIES), "gallery_features": change(GALLERY)}
    assert_right(score(rule="sysu", **BASE | sides))
    assert_right(score(rule="sysu", distances=change(DISTANCES), **LABELS))
    pool = reference("sysu-pool")
    changed = score(protocol="sysu-all-ye", **pool | {"features": change(pool["features"])})
    assert changed.trials == score(protocol="sysu-all-ye", **pool).trials


def test_square_features_are_turned_with_the_other_side():
    arrays = BASE | {name: BASE[name][:16] for name in BASE if "query" in name}
    turned = {name: array.T for name, array in arrays.items()}
    assert score(rule="sysu", **turned).trials == score(rule="sysu", **arrays).trials


@pytest.mark.parametrize("shape", [(24, 8), (64, 4)])
def test_several_vectors_for_each_image(shape):
    queries, gallery = np.random.default_rng(1).normal(size=(2, 6, *shape))
    labels = dict.fromkeys(IDS, np.arange(6)) | {"query_cameras": [1] * 6, "gallery_cameras": [2] * 6}
    nearest = [[brute_force.distance_matrix(a, b, "cosine").min() for b in gallery] for a in queries]
    scores = score(rule="plain", query_features=queries, gallery_features=gallery, **labels)
    assert scores.metrics == pytest.approx(
        brute_force.evaluate("plain", "step", distances=np.array(nearest), **labels)[0]
    )


def test_parts_on_the_last_axis_are_refused():
    parts = {name: np.tile(BASE[name][..., None], (1, 8, 2)) for name in BASE if "features" in name}
    with pytest.raises(UserError, match=r"128 vectors of 2 dimensions.*--as-given axes"):
        score(rule="sysu", **BASE | parts)
    assert score(rule="sysu", as_given="axes", **BASE | parts).queries["valid"] == 50


@pytest.mark.parametrize("spelling", ["{:02d}", "{}.0", " {}", "b'{}'", "tensor({})", "{:.6e}", "\ufeff{}"])
@pytest.mark.parametrize("name", ["query_ids", "gallery_ids", "query_cameras"])
def test_two_spellings_of_a_label_are_refused(spelling, name):
    arrays = BASE | {"query_cameras": np.tile([1, 2], 25)}
    arrays[name] = [spelling.format(label) for label in arrays[name]]
    with pytest.raises(UserError, match=r"Spell both sides alike.*--as-given labels"):
        score(rule="market", **arrays)


def test_case_tells_labels_apart_only_where_both_sides_use_both():
    with pytest.raises(UserError, match=r"'Al' and the gallery's include 'al'"):
        score(rule="plain", distances=np.ones((2, 2)), query_ids=["Al", "bo"], gallery_ids=[b"al", b"bo"])
    both = score(rule="plain", distances=1 - np.eye(2), query_ids=["a", "A"], gallery_ids=["a", "A"])
    assert both.metrics["map"] == 1


@pytest.mark.parametrize("missing", ["nan", "None", "-1"])
def test_missing_labels_do_not_match_each_other(missing):
    with pytest.raises(UserError, match="missing label"):
        score(rule="plain", distances=np.ones((2, 2)), query_ids=["a", missing], gallery_ids=["a", missing])


def test_sysu_cameras_counted_from_zero_are_refused():
    cameras = {"query_cameras": np.tile([2, 5], 25), "gallery_cameras": np.repeat([0, 1, 3, 4], 50)}
    with pytest.raises(UserError, match=r"[Aa]dd 1"):
        score(rule="sysu", **BASE | cameras)


def test_similarities():
    for wrong in ({"distances": 1 - DISTANCES}, {"similarities": DISTANCES}):
        with pytest.raises(UserError, match="far below chance"):
            score(rule="sysu", **wrong, **LABELS)
    assert_right(score(rule="sysu", similarities=1 - DISTANCES, **LABELS))
    assert_right(score(rule="sysu", distances=1 - DISTANCES, matrix="similarities", **LABELS))
    assert score(rule="sysu", distances=1 - DISTANCES, matrix="distances", **LABELS).metrics["rank1"] == 0
    with pytest.raises(UserError, match="far below chance"):
        score(rule="plain", distances=np.eye(6), query_ids=range(6), gallery_ids=range(6))


@pytest.mark.parametrize("people", [2, 6, 18, 50])
def test_methods_at_chance_are_scored(people):
    random, ids = np.random.default_rng(people), np.arange(4 * people) % people
    for _ in range(25):
        # Each pair of people has one distance, which is the widest spread that chance can have.
        by_person = random.random((people, people))[ids][:, ids]
        for distances in (
            by_person,
            random.random(by_person.shape),
            random.integers(3, size=by_person.shape),
        ):
            assert not score(rule="plain", distances=distances, query_ids=ids, gallery_ids=ids).notes


@pytest.mark.parametrize(
    "names",
    [
        "q_pids g_pids q_camids g_camids qf gf",
        "Query_Labels Gallery_Labels query_cams gall_cams query_feat gall_feat",
        "probeID galleryID probeCam galleryCam probe_embeddings gallery_embeddings",
    ],
)
def test_other_names_in_a_file(names):
    np.savez("a.npz", epoch=3, **dict(zip(names.split(), BASE.values(), strict=True)))
    scores = score("a.npz", rule="sysu")
    assert_right(scores)
    assert scores.notes[0].endswith(": epoch.")


def test_our_names_win_and_rivals_are_refused():
    np.savez("a.npz", **BASE, distmat=-DISTANCES, q_pids=np.zeros(50))
    assert_right(score("a.npz", rule="sysu"))
    np.savez("a.npz", **LABELS, distmat=DISTANCES, dist=DISTANCES)
    with pytest.raises(UserError, match="distmat and dist"):
        score("a.npz", rule="sysu")


@pytest.mark.parametrize("name", ["a.npz", "a.mat", "a.pt", "net_cam1.mat"])
@pytest.mark.parametrize(
    ("content", "problem"),
    [("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"), ("\n<!DOCTYPE html>", "web page")],
)
def test_what_a_failed_download_leaves(name, content, problem):
    for file in (name, *(f"net_cam{camera}.mat" for camera in range(1, 7))):
        Path(file).write_text(content)
    with pytest.raises(UserError, match=problem):
        score(name, rule="plain")


def test_matlab_7_3():
    with h5py.File("a.mat", "w", userblock_size=512) as file:

        def write(name, values, kind):
            file[name] = np.atleast_2d(values).T
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
            return file[name].ref

        for name in BASE.keys() - IDS.keys():
            write(name, BASE[name].astype(float), "double")
        write("query_ids", np.array([list(f"{n:<2}".encode()) for n in range(50)], "u2"), "char")
        cells = [write(f"#refs#/{n}", np.array(list(str(n).encode()), "u2"), "char") for n in range(50)]
        write("gallery_ids", np.array(cells * 4, h5py.ref_dtype), "cell")
    with open("a.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_right(score("a.mat", rule="sysu"))
    with pytest.raises(UserError, match="the limit is"):
        MatFile(Path("a.mat"), most_bytes=1000)


def test_what_is_left_out_is_counted():
    notes = score(
        rule="market",
        distances=np.ones((4, 4)),
        query_ids=[1, 2, 3, -1],
        query_cameras=[1, 1, 1, 1],
        gallery_ids=[1, 2, -1, -1],
        gallery_cameras=[2, 1, 2, 2],
    ).notes
    assert notes == (
        "1 of 4 queries are skipped, because they are labelled as junk (ids -1).",
        "1 of 4 queries are skipped, because their identity is not in the gallery (ids 3).",
        "1 of 4 queries are skipped, because the market rule hides all their matches (ids 2).",
        "2 gallery images are left out as junk (id -1).",
    )


def test_one_pool_serves_several_folds_only_if_the_model_saw_none(monkeypatch):
    entries = pairs(people=4, instants=2)
    halves = [["train"] * 8 + ["test"] * 8, ["test"] * 8 + ["train"] * 8]
    monkeypatch.setattr(Dataset, "splits_by_fold", property(lambda _: halves))
    monkeypatch.setattr("reidbench.api.resolve.open_dataset", lambda *_: dataset(entries))
    options = {"protocol": protocol_file("folds = 2", extends="paired"), "data": "made-up"}
    options |= {"features": GALLERY[:17], "paths": [*(entry.path for entry in entries), "stray.png"]}
    with pytest.raises(UserError, match=r"(?s)--fold.*--unseen"):
        score(**options)
    each = [score(fold=fold, **options) for fold in (1, 2)]
    assert score(unseen=True, **options).trials == [*each[0].trials, *each[1].trials]
    assert "1 rows are left out" in each[0].notes[0]
    assert "8 images of the pool are not used, because they are not in the test split." in each[0].notes


def test_a_pools_two_spellings_are_refused():
    pool = {"features": GALLERY[:4], "ids": ["7", "07", "8", "8"], "cameras": [1, 2] * 2, "index": [1] * 4}
    with pytest.raises(UserError, match="Spell both sides alike"):
        score(protocol="llcm-infrared-to-visible", modalities=["visible", "infrared"] * 2, **pool)


def test_drop_ins_warn_and_return_what_the_originals_do():
    labels = LABELS | {name: LABELS[name] - 1 for name in LABELS if "cameras" in name}
    with pytest.warns(UserWarning) as caught:
        _, mean_ap, _ = dropin.eval_sysu(-DISTANCES, *labels.values())
    assert len(caught) == 2
    expected = brute_force.evaluate("sysu", "step", distances=-DISTANCES, **labels)[0]
    assert mean_ap == pytest.approx(expected["map"])


def test_re_ranking_is_refused_where_it_would_see_hidden_frames(monkeypatch):
    entries = [
        Entry(f"{person}-{time}-{modality}.png", person, modality, "hall", track="1", time=float(time))
        for person in "abc"
        for time in range(8)
        for modality in ("visible", "infrared")
    ]
    monkeypatch.setattr("reidbench.api.resolve.open_dataset", lambda *_: dataset(entries))
    pool = {"features": GALLERY[: len(entries)], "paths": [entry.path for entry in entries]}
    assert score(protocol="later", data="made-up", **pool).queries["valid"]
    with pytest.raises(UserError, match="frames that this protocol hides"):
        score(protocol="later", data="made-up", rerank=True, **pool)
