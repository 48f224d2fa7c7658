import os
import signal
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

import reidbench
from reidbench.cli import main
from toy_methods import CALLS, TINY

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
# A shell starts its background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def process_state():
    """What decides the last bits of a training, here and in child processes."""
    prefixes = ("OMP_", "GOMP_", "MKL_", "OPENBLAS_", "NUMBA_", "ONEDNN_", "MALLOC_", "REIDBENCH_", "PYTHON")
    state = {"variables": {name: value for name, value in os.environ.items() if name.startswith(prefixes)}}
    if torch := sys.modules.get("torch"):
        state["torch"] = (
            torch.get_num_threads(),
            torch.are_deterministic_algorithms_enabled(),
            torch.get_default_dtype(),
            torch.is_grad_enabled(),
        )
    return state


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    item.state_before = process_state()
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    result = yield
    after = process_state()
    assert {name: after[name] for name in item.state_before} == item.state_before, "It changed the process."
    return result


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


@pytest.fixture(autouse=True)
def fresh_calls():
    CALLS.clear()


@pytest.fixture
def run():
    """`reidbench.run` on a tiny simulator."""

    def run(method, protocol="multi-shot", **options):
        return reidbench.run(method, protocol, **{"data_options": TINY} | options)

    return run


@pytest.fixture
def folder(cli, tmp_path):
    """A small simulated data set as files."""
    result = cli(
        "data", "simulate", "people", "--identities", 6, "--train-identities", 4, "--val-identities", 0
    )
    assert result.exit_code == 0, result.output
    return tmp_path / "people"
