from pathlib import Path

import pytest

from reidbench import UserError
from reidbench.api.datasets import check_data, fetch_data, simulate_data
from reidbench.api.import_data import import_data
from reidbench.data.open import open_dataset


@pytest.fixture
def simulated():
    return simulate_data("sim", identities=2, pairs=4, train_identities=0, val_identities=0)


def test_checking_writes_a_sheet_only_when_asked(simulated, capsys):
    assert simulated.counts == [("test", "all", 2, 4, 4, 4)]
    report = check_data(simulated.path)
    assert (report.problems, report.sheet, report.protocols["paired"]) == ([], None, "")
    assert list(Path().glob("*.png")) == [] and not Path("results").exists()
    next(Path("sim/colour").iterdir()).write_bytes(b"broken")
    report = check_data("sim", out="looks")
    assert len(report.problems) == 1 and report.sheet == Path("looks/sim-sheet.png") and report.sheet.exists()
    assert capsys.readouterr().out == ""


def test_importing_into_a_nested_folder_gives_paths_that_open(simulated):
    for entry in open_dataset("sim").entries:
        Path(entry.modality, entry.identity).mkdir(parents=True, exist_ok=True)
        Path("sim", entry.path).rename(Path(entry.modality, entry.identity, Path(entry.path).name))
    saved = import_data("visible", "infrared", out="a/b/mine", pairs="name", train_fraction=0.5)
    assert saved.counts == [("train", "all", 1, 2, 2, 2), ("test", "all", 1, 2, 2, 2)]
    assert check_data(saved.path).problems == []


def test_python_callers_get_the_checks_that_the_command_line_makes():
    with pytest.raises(UserError, match="No such file or folder: missing"):
        import_data("missing", ".", out="out")
    with pytest.raises(UserError, match="Did you mean 'name'"):
        import_data(".", "..", out="out", pairs="names")
    with pytest.raises(UserError, match="m3svd, sysu-split"):
        fetch_data("regdb")
