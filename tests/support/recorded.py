"""Real records of toy methods, made once, and copies of them with other details."""

from functools import cache
from unittest import mock

import reidbench
from toys import TINY

HOSTILE = ["<script>alert(1)</script>", "a|b", "50%_x", "=1+1", "[x](y) $z$ \\input{a} & #", "two\nlines"]


@cache
def record(method="Thumbnail", protocol="multi-shot", seed=0, data_seed=0):
    options = TINY | {"seed": data_seed}
    # A toy is no better than the background control, which would put a footnote on every row.
    with mock.patch("reidbench.runs.evaluation.shares_scenery", return_value=False):
        return reidbench.run(f"toys:{method}", protocol, data_options=options, seed=seed).record


def changed(source, /, **method):
    return source.model_copy(update={"method": source.method.model_copy(update=method)})


def save(folder, *records):
    paths = [folder / f"{number}.json" for number in range(len(records))]
    for path, one in zip(paths, records, strict=True):
        one.save(path)
    return paths
