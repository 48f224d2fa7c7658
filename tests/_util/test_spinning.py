import os
import subprocess
import sys

import pytest

# Of torch's libraries, OpenMP alone is loaded, and it prints the settings that it has read.
PROGRAM = """
import ctypes, importlib.util, pathlib
import reidbench
ctypes.CDLL(str(next(pathlib.Path(importlib.util.find_spec("torch").origin).parent.glob("lib/libgomp*"))))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only torch for Linux has GNU OpenMP")
@pytest.mark.parametrize(
    ("chosen", "spins"), [({}, 1000), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "passive"}, 0)]
)
def test_idle_threads_spin_briefly_unless_the_user_has_chosen(chosen, spins):
    others = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment = others | chosen | {"OMP_DISPLAY_ENV": "verbose"}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)
    assert f"GOMP_SPINCOUNT = '{spins}'" in done.stderr
