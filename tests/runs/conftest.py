import pytest
from toy_methods import CALLS, TINY

import reidbench


@pytest.fixture(autouse=True)
def fresh_calls():
    CALLS.clear()


@pytest.fixture
def run():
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
