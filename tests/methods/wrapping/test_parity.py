"""parity.json holds what the authors' own scripts printed for the folders and network of `look_alikes`.

They are test.py and CAJ's testa.py of mangye16/Cross-Modal-Re-ID-baseline, and AGW/test.py (on LLCM) and
DEEN/test.py of ZYK100/LLCM, run on a CPU in float32.
"""

import json
from pathlib import Path

import pytest

import look_alikes
import reidbench
from look_alikes import TwoStems, agw_forward, deen_forward

THEIRS = json.loads(Path(__file__).with_suffix(".json").with_stem("parity").read_text())
SETTINGS = {
    "agw": {"forward": agw_forward},
    "caj": {"forward": agw_forward, "flip": True},
    "deen": {"forward": deen_forward, "size": (384, 144), "flip": True, "metric": "dot"},
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    return {name: getattr(look_alikes, name)(root / name) for name in ("sysu", "regdb", "llcm")}


def with_stems_swapped(model, images, modality):
    """DEEN's test.py does this on RegDB, though its train.py does not."""
    return deen_forward(model, images, "visible" if modality == "infrared" else "infrared")


def scores(method, protocols, folder, **changes):
    def network(fold):
        return TwoStems(branches=3 if method == "deen" else 1, seed=fold)

    results = reidbench.evaluate(network, protocols, folder, **SETTINGS[method] | changes)
    return [{name: result.metrics[name] for name in THEIRS["agw"]["sysu-all-ye"]} for result in results]


@pytest.mark.parametrize(
    ("method", "data"),
    [*((m, d) for m in ("agw", "deen") for d in ("sysu", "regdb", "llcm")), ("caj", "sysu")],
)
def test_every_metric_equals_the_authors_scripts(folders, method, data):
    theirs = {protocol: row for protocol, row in THEIRS[method].items() if protocol.startswith(data)}
    changes = {"forward": with_stems_swapped} if (method, data) == ("deen", "regdb") else {}
    ours = scores(method, list(theirs), folders[data], **changes)
    assert ours == [pytest.approx(row, abs=1e-4) for row in theirs.values()]


@pytest.mark.parametrize("slip", [{"metric": "cosine"}, {"flip": False}, {"resample": "bilinear"}], ids=str)
def test_a_slip_would_show(folders, slip):
    (ours,) = scores("deen", ["llcm-infrared-to-visible"], folders["llcm"], **slip)
    assert ours != pytest.approx(THEIRS["deen"]["llcm-infrared-to-visible"], abs=1e-4)
