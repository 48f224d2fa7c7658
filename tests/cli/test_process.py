"""The command tunes its own process, and the library leaves its caller's alone."""

import os
import platform
import subprocess
import sys

import pytest

# Of torch's libraries, OpenMP alone is loaded, and it prints the settings that it has read.
OPENMP = """
import ctypes, importlib.util, pathlib
from reidbench.__main__ import tune_process
tune_process()
ctypes.CDLL(str(next(pathlib.Path(importlib.util.find_spec("torch").origin).parent.glob("lib/libgomp*"))))
"""
FAULTS = """
import os, resource
{}

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    blocks = [b"1" * 2**23 for _ in range(12)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

print(faults(), faults(), int("GOMP_SPINCOUNT" in os.environ))
"""
OTHER_VARIABLES = {name: value for name, value in os.environ.items() if "OMP_" not in name}


@pytest.mark.skipif(sys.platform != "linux", reason="only torch for Linux has GNU OpenMP")
@pytest.mark.parametrize(
    ("chosen", "spins"), [({}, 1000), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "passive"}, 0)]
)
def test_idle_threads_spin_briefly_unless_the_user_has_chosen(chosen, spins):
    environment = OTHER_VARIABLES | chosen | {"OMP_DISPLAY_ENV": "verbose"}
    done = subprocess.run([sys.executable, "-c", OPENMP], env=environment, capture_output=True, text=True)
    assert f"GOMP_SPINCOUNT = '{spins}'" in done.stderr


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
@pytest.mark.parametrize(
    ("program", "is_tuned"),
    [
        ("from reidbench.__main__ import tune_process; tune_process()", True),
        ("import reidbench; reidbench.run('hog', 'paired', data_options={'identities': 3})", False),
    ],
)
def test_only_the_command_changes_the_allocator_and_the_environment(program, is_tuned):
    output = subprocess.check_output([sys.executable, "-c", FAULTS.format(program)], env=OTHER_VARIABLES)
    first, second, has_variables = map(int, output.split())
    assert (second < first / 10) == has_variables == is_tuned
