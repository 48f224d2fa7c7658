"""Whatever is wrong with a file or an array, the result is a score or a UserError."""

import base64
import io
import json
import struct
import zipfile
import zlib
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_st
from scipy.io import savemat
from scipy.sparse import csc_array

from made_up import dataset, pairs, protocol_file
from reidbench import UserError, dropin, score
from reidbench.protocol.folds import make_folds
from reidbench.protocol.rules import RULES
from reidbench.protocol.schema import Probes, Protocol, load_protocol
from reidbench.scoring.ranks import TrialRanks
from reidbench.scoring.scores import summarise

pytestmark = pytest.mark.filterwarnings("ignore")

POINTS = np.random.default_rng(0).random((8, 3), np.float32)
LABELS = {
    "query_ids": np.array(["al", "bo"]),
    "gallery_ids": np.array(["al", "bo", "bo"]),
    "query_cameras": np.array([3, 6]),
    "gallery_cameras": np.array([1.0, 2.0, 4.0]),
}
FEATURES = LABELS | {"query_features": POINTS[:2], "gallery_features": POINTS[2:5]}
DISTANCES = LABELS | {"distances": POINTS[:2]}
POOL = {
    "features": POINTS,
    "ids": np.repeat([1, 2], 4),
    "cameras": np.tile([1, 1, 3, 3], 2),
    "index": np.tile([1, 2], 4),
    "modalities": np.tile(["visible", "visible", "infrared", "infrared"], 2),
}
PATHS = {
    "features": POINTS,
    "paths": np.array([f"cam{camera}/{who}/{n}.jpg" for who in "12" for camera in "13" for n in "12"]),
}
FORMS = [
    (FEATURES, {"rule": "sysu"}),
    (DISTANCES, {"rule": "market"}),
    (POOL, {"protocol": "multi-shot"}),
    (PATHS, {"protocol": "sysu-all-ye"}),
]

few = settings(max_examples=3)  # each .mat file costs a process
forms = st.sampled_from(FORMS)
odd_arrays = numpy_st.arrays(
    st.one_of(numpy_st.scalar_dtypes(), numpy_st.unicode_string_dtypes(), numpy_st.byte_string_dtypes()),
    st.sampled_from([(), 0, 2, 3, 8, (1, 2), (2, 3), (3, 3), (8, 3), (2, 0), (2, 2, 3), (8, 1, 1, 3)]),
)
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.binary(max_size=3)
)
odd_values = st.one_of(
    odd_arrays,
    st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner)),
    st.lists(scalars, min_size=2, max_size=3).map(lambda items: np.array(items, object)),
    st.sampled_from([csc_array(POINTS[:2]), np.matrix(POINTS[:2]), POINTS.astype(np.longdouble), {1, 2}]),
)


@st.composite
def damaged(draw, content):
    """With a few bytes or words overwritten, put in or taken out."""
    content = bytearray(content)
    words = st.sampled_from([0, 1, 2, 4, 5, 14, 15, 99, 2**16 + 9, 2**31, 2**32 - 1]).map(
        lambda number: struct.pack("<I", number)
    )
    for _ in range(draw(st.integers(1, 3))):
        place, new = draw(st.integers(0, len(content))), draw(words | st.binary(max_size=2))
        place -= place % 4 * (len(new) == 4)
        content[place : place + draw(st.sampled_from([len(new)] * 6 + [0, 8, len(content)]))] = new
    return bytes(content)


def saved(save, *arguments, **options):
    stream = io.BytesIO()
    save(stream, *arguments, **options)
    return stream.getvalue()


def cells(*contents):
    return np.fromiter(contents, object)


def scores_or_refuses(*file, **arguments):
    with suppress(UserError):
        summary = score(*file, **arguments).to_dict()
        json.dumps(summary, ensure_ascii=False, allow_nan=False).encode(errors="surrogateescape")
        assert all(0 <= value <= 1 + 1e-9 for value in summary["metrics"].values())


@pytest.mark.parametrize(("arrays", "options"), FORMS)
def test_each_form_scores_alike_in_every_kind_of_file(arrays, options):
    as_cells = {name: cells(*array) for name, array in arrays.items() if array.ndim == 1}
    np.savez("plain.npz", **arrays)
    np.savez_compressed("packed.npz", **arrays)
    savemat("plain.mat", arrays | {"unrelated": {"a": csc_array(np.eye(2))}})
    savemat("packed.mat", arrays | as_cells, do_compression=True)
    savemat("old.mat", arrays, format="4")
    for file in Path().iterdir():
        assert score(file, **options).trials == score(**arrays, **options).trials


@few
@pytest.mark.parametrize("name", ["a.npz", "a.mat"])
@given(st.binary(max_size=300), st.booleans())
def test_arbitrary_bytes(name, content, after_a_header):
    """The test above is its control: it reads valid files of both kinds."""
    header = saved(savemat, {}) if name == "a.mat" else b"PK\x03\x04"
    Path(name).write_bytes(header * after_a_header + content)
    with pytest.raises(UserError, match=r"a\.(npz|mat) (is not a whole|holds|needs more memory|unpacks)"):
        score(name, rule="plain")


@given(forms, st.sampled_from([np.savez, np.savez_compressed]), st.data())
def test_damaged_npz_files(form, save, data):
    Path("a.npz").write_bytes(data.draw(damaged(saved(save, **form[0]))))
    scores_or_refuses("a.npz", **form[1])


@given(forms, st.data())
def test_damaged_arrays_in_a_whole_npz_file(form, data):
    members = {name: saved(np.save, array) for name, array in form[0].items()}
    name = data.draw(st.sampled_from(list(members)))
    members[name] = data.draw(damaged(members[name]))
    with zipfile.ZipFile("a.npz", "w") as archive:
        for name, content in members.items():
            archive.writestr(f"{name}.npy", content)
    scores_or_refuses("a.npz", **form[1])


@few
@given(forms, st.sampled_from([{}, {"do_compression": True}, {"format": "4"}]), st.data())
def test_damaged_mat_files(form, options, data):
    Path("a.mat").write_bytes(data.draw(damaged(saved(savemat, form[0], **options))))
    scores_or_refuses("a.mat", **form[1])


def mat_with_damaged(name, value, others, data):
    """The damage lies under a valid checksum."""
    packed = zlib.compress(data.draw(damaged(saved(savemat, {name: value})[128:])))
    return saved(savemat, others) + struct.pack("<II", 15, len(packed)) + packed


@few
@given(forms, st.booleans(), st.data())
def test_a_damaged_variable_in_a_whole_mat_file(form, as_cells, data):
    others = dict(form[0])
    name = data.draw(st.sampled_from(list(others)))
    value = others.pop(name)
    Path("a.mat").write_bytes(mat_with_damaged(name, cells(*value) if as_cells else value, others, data))
    scores_or_refuses("a.mat", **form[1])


@pytest.mark.verify
@settings(max_examples=20)
@given(st.data())
def test_damaged_sysu_files(data):
    feature = cells(POINTS[:2], np.empty((0, 0)), POINTS[2:3])
    for camera in range(1, 6):
        savemat(f"net_cam{camera}.mat", {"feature": feature})
    odd = st.sampled_from(["text", "abc", cells(1, 2, 3), POINTS[None], POINTS.T, 1j, {"a": 1}, True])
    if data.draw(st.booleans()):
        Path("net_cam6.mat").write_bytes(mat_with_damaged("feature", feature, {}, data))
    else:
        savemat("net_cam6.mat", {"feature": data.draw(odd | odd.map(cells))})
    scores_or_refuses("net_cam1.mat", protocol="sysu-all-ye")


def test_a_wrong_type_code_that_crashes_scipy_is_refused():
    content = bytearray(saved(savemat, {"distances": np.eye(2)}))
    content[-40] = 153
    Path("a.mat").write_bytes(content)
    with pytest.raises(UserError, match="not a whole MATLAB file"):
        score("a.mat", rule="plain")


@given(forms, st.sampled_from(["cosine", "euclidean"]), st.booleans(), st.data())
def test_odd_arrays(form, metric, rerank, data):
    changes = data.draw(st.dictionaries(st.sampled_from(list(form[0])), odd_values, min_size=1, max_size=2))
    scores_or_refuses(
        **form[0] | changes, **form[1], metric=metric, rerank=rerank and "distances" not in form[0]
    )


@given(
    forms,
    st.sampled_from(["rule", "metric", "ap", "fold", "nauc_ranks", "matrix", "self_matches", "as_given"]),
    odd_values,
)
def test_odd_options(form, name, value):
    scores_or_refuses(**form[0], **form[1] | {name: value})


@given(st.sampled_from(dropin.__all__), odd_values, st.data())
def test_odd_arguments_to_the_drop_ins(name, value, data):
    arguments = [POINTS[:2], *list(LABELS.values())[: 2 if name == "eval_regdb" else 4], 20]
    arguments[data.draw(st.integers(0, len(arguments) - 1))] = value
    with suppress(UserError):
        assert 0 <= getattr(dropin, name)(*arguments)[1] <= 1 + 1e-9


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"gallery_ids": ["a", float("nan"), "b"]}, r"gallery_ids\[1\] is nan"),
        ({"gallery_ids": np.array(["a", "b", None])}, r"gallery_ids\[2\] is None"),
        ({"query_ids": np.array([0x110000, 97], np.uint32).view("U1")}, "not Unicode"),
        ({"query_ids": ["a", "\ud800"]}, "not Unicode"),
        ({"distances": np.ma.masked_greater(POINTS[:2], 0.5)}, "masked"),
    ],
)
def test_missing_and_unreadable_values_are_not_scored(change, problem):
    with pytest.raises(UserError, match=problem):
        score(rule="plain", **DISTANCES | change)


def test_a_number_among_text_labels_is_the_same_label():
    scores = score(rule="plain", distances=[[2, 1]], query_ids=[7], gallery_ids=["a", 7.0])
    assert scores.metrics["rank1"] == 1


def test_tensors_without_plain_values_are_refused():
    import torch

    for tensor in (torch.ones(2, 3).to_sparse(), torch.ones(2, 3, device="meta"), torch.ones(2, 3) * 1j):
        with pytest.raises(UserError, match="distances"):
            score(rule="plain", **DISTANCES | {"distances": tensor})


def draws_or_refuses(path):
    with suppress(UserError):
        protocol = load_protocol(path)
        assert Protocol.model_validate_json(protocol.model_dump_json()).fingerprint == protocol.fingerprint
        assert all(fold.fingerprint for fold in make_folds(protocol, dataset(pairs(2, 3))))


@given(st.sampled_from(["multi-shot", "paired", "llcm-visible-to-infrared", "sysu-all-ye"]), st.data())
def test_damaged_protocol_files(name, data):
    content = files("reidbench_protocols").joinpath(f"{name}.toml").read_bytes()
    Path("a.toml").write_bytes(data.draw(damaged(content) | st.binary()))
    draws_or_refuses("a.toml")


KEYS = [
    *Protocol.model_fields,
    *(f"{side}.{key}" for side in ("probes", "gallery") for key in Probes.model_fields),
]
WORDS = [*RULES, "all", "camera", "ye", "official", "none", "mean", "visible", "infrared", "", "\\u0000"]
VALUES = [
    *(f'"{word}"' for word in WORDS),
    *("0 1 2 -1 1.5 nan true false 1979-05-27 [] [1] [9] [[1]] [{}] {} {a=1}".split()),  # noqa: SIM905
    *("9" * 30, "9" * 5000, "0x" + "f" * 5000, "[" * 2000 + "]" * 2000, "[{" + "a." * 2000 + "a=1}]"),
]


@given(st.dictionaries(st.sampled_from(KEYS), st.sampled_from(VALUES), max_size=3))
def test_odd_values_in_a_protocol_file(table):
    draws_or_refuses(protocol_file("\n".join(f"{key} = {value}" for key, value in table.items())))


@given(st.data())
def test_damaged_stored_ranks(data):
    stored = score(rule="sysu", **FEATURES).trials[0].to_dict()
    name = data.draw(st.sampled_from(list(stored)))
    if name in ("queries", "matches") and data.draw(st.booleans()):
        table = data.draw(damaged(zlib.decompress(base64.b64decode(stored[name]))))
        stored[name] = base64.b64encode(zlib.compress(table)).decode()
    else:
        stored[name] = data.draw(st.recursive(scalars, lambda inner: st.lists(inner, max_size=4)))
    with suppress(UserError):
        assert 0 <= summarise([TrialRanks.from_dict(stored)]).intervals["map"][0] <= 1 + 1e-9
