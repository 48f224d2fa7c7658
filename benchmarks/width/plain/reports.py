"""Compare and tabulate results, from a CSV file of ranks for each run."""

from pathlib import Path
from typing import Any

import numpy as np

from plain.common import plot


def _by_identity(file: Any) -> Any:
    import pandas as pd

    table = pd.read_csv(file)
    rank, gallery = table["rank"], table.identity.nunique()
    metrics = {f"rank{k}": rank <= k for k in (1, 5, 10, 20)}
    metrics |= {"map": 1 / rank, "minp": 1 / rank, "nauc": 1 - (rank - 1) / gallery}
    return pd.DataFrame(metrics).groupby(table.identity).mean()


def _interval(values: Any) -> Any:
    from scipy.stats import bootstrap

    return bootstrap([values.to_numpy()], np.mean, n_resamples=2000, method="percentile").confidence_interval


def compare(first: str, second: str) -> None:
    print(_interval(_by_identity(first) - _by_identity(second)))


def leaderboard(folder: str) -> None:
    import pandas as pd

    for board in Path(folder).iterdir():
        runs = {file.stem: _by_identity(file) for file in board.glob("*.csv")}
        table = pd.DataFrame({name: [*own.mean(), *np.ravel(_interval(own))] for name, own in runs.items()}).T
        for kind in ("csv", "html", "latex"):
            getattr(table, f"to_{kind}")(f"out.{board.name}.{kind}")
        plot(table.T[:4], f"out.{board.name}.png")


def table(folder: str) -> None:
    import pandas as pd

    runs = {file.stem: _by_identity(file).mean() for file in Path(folder).rglob("*.csv")}
    print((100 * pd.DataFrame(runs).T[["rank1", "map", "minp"]]).to_latex(float_format="%.1f"))
