"""Features as people save them give the ranks of the same arrays in memory."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import brute_force
from made_up import reference
from reidbench import UserError, score
from reidbench.scoring.rerank import RerankedDistances

SPLIT = reference("market")
_ALL = reference("sysu-pool")
_KEPT = np.isin(_ALL["ids"], np.unique(_ALL["ids"])[:12]) & (_ALL["index"] <= 3)
FEATURES = _ALL["features"][_KEPT].astype(np.float32)
CAMERAS, IDS, INDEX = (_ALL[name][_KEPT] for name in ("cameras", "ids", "index"))
PATHS = [f"/data/cam{c}/{i:04d}/{n:04d}.jpg" for c, i, n in zip(CAMERAS, IDS, INDEX, strict=True)]
IS_QUERY = np.isin(CAMERAS, (3, 6))
SIDE_PATHS = {"query_paths": np.array(PATHS)[IS_QUERY], "gallery_paths": np.array(PATHS)[~IS_QUERY]}


def pooled(*files, **arrays):
    return score(*files, protocol="sysu-all-ye", **arrays)


def torch_batches():
    batches = list(torch.tensor(FEATURES, requires_grad=True).split(32))
    names = [tuple(PATHS[start : start + 32]) for start in range(0, len(PATHS), 32)]
    torch.save({"feats": batches, "img_paths": names, "epoch": 60}, "a.pt")


def torch_by_path():
    torch.save(dict(zip(PATHS, torch.tensor(FEATURES), strict=True)), "a.pth")


def torch_sides():
    sides = {"query": IS_QUERY, "gallery": ~IS_QUERY}
    saved = {side: {"feat": FEATURES[rows], "paths": np.array(PATHS)[rows]} for side, rows in sides.items()}
    torch.save(saved, "a.pt", _use_new_zipfile_serialization=False)


def npy_and_text():
    np.save("agw_best.npy", FEATURES)
    Path("test list.txt").write_bytes(("\ufeff" + "\r\n".join(PATHS) + "\r\n\r\n").encode())


def npy_for_each_array():
    for name, array in {"Feats": FEATURES.T, "pids": IDS, "cam_ids": CAMERAS, "index": INDEX}.items():
        np.save(f"test_{name}.npy", array)


def hdf5():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("features", data=FEATURES, compression="gzip")
        file["paths"] = PATHS


def hdf5_by_path():
    with h5py.File("a.hdf5", "w") as file:
        for path, vector in zip(PATHS, FEATURES, strict=True):
            file[path] = vector[None]


def matlab_7_3():
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        file["features"] = FEATURES.T
        for number, path in enumerate(PATHS):
            file[f"#refs#/{number}"] = np.array([[ord(letter)] for letter in path], np.uint16)
            file[f"#refs#/{number}"].attrs["MATLAB_class"] = np.bytes_("char")
        cells = [[file[f"#refs#/{number}"].ref for number in range(len(PATHS))]]
        file.create_dataset("paths", data=cells, dtype=h5py.ref_dtype).attrs["MATLAB_class"] = np.bytes_(
            "cell"
        )
    with open("a.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def safetensors():
    save_file({"features": FEATURES, "ids": IDS, "cameras": CAMERAS, "index": INDEX}, "a.safetensors")


@pytest.mark.parametrize(
    "save",
    [
        *(torch_batches, torch_by_path, torch_sides, npy_and_text, npy_for_each_array),
        *(hdf5, hdf5_by_path, matlab_7_3, safetensors),
    ],
)
def test_a_pool_in_every_form(save):
    save()
    files = [path for path in Path().iterdir() if path.is_file()]
    assert pooled(files).trials == pooled(features=FEATURES, paths=PATHS).trials


def test_a_split_in_one_file_for_each_array():
    for name, array in SPLIT.items():
        np.save(f"agw_{name}.npy", array)
    assert score(list(Path().glob("*.npy")), rule="market").trials == score(rule="market", **SPLIT).trials


@pytest.mark.parametrize(
    ("name", "save", "problem"),
    [
        ("a.pt", lambda: torch.save({"features": Path()}, "a.pt"), "could run any code"),
        ("a.pt", lambda: torch.save((torch.ones(2, 3), [1, 2]), "a.pt"), "holds a tuple"),
        ("a.npy", lambda: np.save("a.npy", {"features": FEATURES}), "pickled"),
        ("a.npy", lambda: np.save("a.npy", np.eye(5)), "does not tell what it holds"),
        ("a.h5", lambda: Path("a.h5").write_bytes(b"\x89HDF\r\n\x1a\n"), "not a whole HDF5"),
        ("a.pkl", lambda: Path("a.pkl").touch(), "none of .npz"),
    ],
)
def test_what_cannot_be_read_safely_is_refused(name, save, problem):
    save()
    with pytest.raises(UserError, match=problem):
        pooled(name)


def test_a_matrix_over_the_pool_or_its_two_sides():
    truth = pooled(features=FEATURES, paths=PATHS, metric="dot").trials
    matrix = brute_force.distance_matrix(FEATURES, FEATURES, "dot")
    matrix[~IS_QUERY] = np.nan  # never needed
    assert pooled(distances=matrix, paths=PATHS).trials == truth
    across = matrix[np.ix_(IS_QUERY, ~IS_QUERY)]
    assert pooled(similarities=-across, **SIDE_PATHS).trials == truth
    with pytest.raises(UserError, match="probably similarities"):
        pooled(distances=-matrix, paths=PATHS)
    with pytest.raises(UserError, match="not this protocol's queries"):
        pooled(
            distances=across.T,
            query_paths=SIDE_PATHS["gallery_paths"],
            gallery_paths=SIDE_PATHS["query_paths"],
        )


def test_a_function_gets_each_trial_alone_and_is_marked_only_if_it_reranks():
    pool = {"features": FEATURES, "paths": PATHS}
    plain = pooled(
        **pool | {"features": torch.tensor(FEATURES)}, distances=lambda q, g: -q.mm(g.t()), name="a"
    )
    assert plain.trials == pooled(**pool, metric="dot").trials
    assert plain.record.label == "a"
    own = pooled(**pool, distances=lambda q, g: RerankedDistances(q, g, "cosine").matrix(), name="a")
    assert own.trials == pooled(**pool, rerank=True).trials
    assert own.record.label == "a, re-ranked"
    with pytest.raises(UserError, match="not queries × gallery"):
        pooled(**pool, distances=lambda q, g: g @ q.T)


def test_bfloat16_features_in_a_safetensors_file_are_scored(tmp_path):
    from safetensors.torch import save_file as save_tensors

    shifts = {"query": 0, "gallery": 0.5}
    tensors = {f"{side}_features": torch.eye(3).bfloat16() + shift for side, shift in shifts.items()}
    save_tensors(tensors | {f"{side}_ids": torch.arange(3) for side in shifts}, tmp_path / "a.safetensors")
    assert score(tmp_path / "a.safetensors", rule="plain").metrics["rank1"] == 1
