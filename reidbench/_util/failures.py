"""Describe a plugin's failure in one line, for commands that carry on after it."""

import traceback
from pathlib import Path

from reidbench._util.installation import missing_library
from reidbench.errors import UserError, out_of_memory

PLUGIN_ERRORS = (Exception, SystemExit)  # all but Ctrl-C


def explain(error: BaseException) -> str:
    if isinstance(error, UserError):
        return str(error)
    if advice := out_of_memory(error) or missing_library(error):
        return str(advice)
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
