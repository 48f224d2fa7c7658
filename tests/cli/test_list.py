import json
import subprocess
import sys
import textwrap

import pytest

import outside
from reidbench.api.catalogue import catalogue
from reidbench.api.plugin_details import BASES, docstring_of, plugin_class
from reidbench.protocol.schema import load_protocol


def install(site, name, entry_points, files):
    info = site / f"{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(textwrap.dedent(entry_points))
    for path, text in files.items():
        (site / path).parent.mkdir(exist_ok=True)
        (site / path).write_text(textwrap.dedent(text))


@pytest.fixture
def site(tmp_path):
    points = """
        [reidbench.methods]
        explodes = explodes:Method
        twin = town:Plain
        odd = town:Town
        [reidbench.datasets]
        town = town:Town
        [reidbench.protocols]
        town = town_protocols
    """
    town = '''
        from reidbench import EmbeddingMethod
        from reidbench.data.simulator import Simulator
        print("hello from a plugin")
        class Plain(EmbeddingMethod): pass
        class Town(Simulator):
            """A small town."""
            identities: int = 3
    '''
    files = {
        "explodes.py": "raise SystemExit('no licence')",
        "town.py": town,
        "town_protocols/__init__.py": "",
        "town_protocols/once.toml": 'format = 1\nextends = "single-shot"\ndescription = "Once"\ntrials = 1',
    }
    install(tmp_path / "site", "first", points, files)
    install(tmp_path / "site", "second", "[reidbench.methods]\ntwin = town:Plain", {})
    return tmp_path / "site"


def test_every_built_in_is_described_without_torch():
    found = json.loads(outside.reidbench("list", "--json", torch=False))
    ours = [e for entries in found.values() for e in entries if "reidbench" in e.get("error", "reidbench")]
    assert {"hog", "thermalgan", "simulator", "multi-shot"} <= {entry["name"] for entry in ours}
    assert [entry for entry in ours if not entry.get("description")] == []


def test_listing_imports_no_built_in_plugin():
    code = "import sys, reidbench.api.catalogue as own; own.catalogue(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_descriptions_from_source_are_those_of_the_imported_plugins():
    found = catalogue()
    for kind in BASES:
        for entry in found[f"{kind}s"]:
            summary = docstring_of(plugin_class(kind, entry["name"])).partition("\n\n")[0]
            assert entry["description"].split() == summary.split()
    for entry in found["protocols"]:
        assert entry["description"] == load_protocol(entry["name"]).description


def test_faulty_plugins_are_listed_with_their_errors(site):
    found = json.loads(outside.reidbench("list", "--json", path=site))
    entries = {entry["name"]: entry for entries in found.values() for entry in entries}
    assert "no licence" in entries["explodes"]["error"]
    assert "first 1.0" in entries["twin"]["error"] and "second 1.0" in entries["twin"]["error"]
    assert "not a subclass of reidbench.methods.method.Method" in entries["odd"]["error"]
    assert (entries["town"]["description"], entries["once"]["description"]) == ("A small town.", "Once")


def test_outside_data_and_protocols_run_beside_broken_plugins(site):
    arguments = ["--method", "hog", "--data", "town", "--protocol", "once", "--json"]
    assert json.loads(outside.reidbench("run", *arguments, path=site))["queries"]["valid"] == 3


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hog", "cell = 8 int (≥ 2, ≤ 256)"),
        ("thermalgan", "paper size=512,512"),
        ("simulator", "(--data-option KEY=VALUE) identities = 100"),
        ("multi-shot", "pooling=min"),
        ("toys:Learner", "start_from = none Path | none"),
        ("hgo", "Did you mean 'hog'?"),
    ],
)
def test_one_name_in_detail(cli, name, expected):
    assert expected in " ".join(cli("list", name).output.split())
