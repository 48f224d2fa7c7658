"""What a record says of the machine and the libraries. None of it names a user or a host."""

import platform
import re
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from reidbench._util import installation
from reidbench._util.threads import core_count
from reidbench.methods.model import Context
from reidbench.runs.provenance import Hardware

_LIBRARIES = (
    *("numpy", "scipy", "numba", "torch", "timm", "pillow"),
    *("opencv-python-headless", "opencv-python", "faiss-cpu", "faiss-gpu"),
)


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")  # on Linux, platform.processor() gives only the architecture
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def machine(context: Context) -> dict[str, Any]:
    """Return the fields of a record that describe where a model with this context ran."""
    hardware = Hardware(
        cpu=cpu_name(),
        cores=core_count(),
        system=f"{platform.system()} {platform.machine()}",
        device=context.used.get("device"),
        precision=context.used.get("precision"),
    )
    return {"hardware": hardware, "libraries": _libraries(), "model_libraries": dict(context.libraries)}


@cache
def _libraries() -> dict[str, str]:
    found = {"python": platform.python_version(), "reidbench": installation.version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found
