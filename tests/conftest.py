import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from reidbench.cli import main

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def private_folders(tmp_path, tmp_path_factory, monkeypatch):
    """Each test has an empty cache, and runs in a folder of its own."""
    monkeypatch.setenv("REIDBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared():
    """Real images and reference scores, whose terms keep them out of the repository."""
    if not os.environ.get("REIDBENCH_SHARED"):
        pytest.skip("REIDBENCH_SHARED does not name the folder of real data")
    return Path(os.environ["REIDBENCH_SHARED"])


@pytest.fixture
def cli():
    """Run the command line in this process. A traceback fails the test."""
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
