"""Use reidbench from another process, as a user would."""

import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "reidbench"]
_WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from reidbench.cli import main; main()"


def reidbench(*arguments, path=None, torch=True):
    """`path` is a folder of further packages. Without `torch`, importing it fails."""
    command = COMMAND if torch else [sys.executable, "-c", _WITHOUT_TORCH]
    return python(*command[1:], *arguments, path=path)


def python(*arguments, path=None):
    environment = os.environ | {"PYTHONUTF8": "1"} | ({"PYTHONPATH": str(path)} if path else {})
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python_in(environment):
    """The interpreter of a virtual environment."""
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
