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


def compare_seeds(*sides: list[str]) -> None:
    """A bootstrap over the people, and Welch's test over the seeds."""
    from scipy.stats import ttest_ind

    first, second = ([_by_identity(Path(file).with_suffix(".csv")) for file in side] for side in sides)
    print(_interval(sum(first) / len(first) - sum(second) / len(second)))
    print(ttest_ind(*([run.mean() for run in side] for side in (first, second)), equal_var=False))


def sensitivity(folder: str) -> None:
    import pandas as pd
    from matplotlib.figure import Figure

    runs = pd.DataFrame({file.stem: _by_identity(file).mean() for file in Path(folder).glob("*.csv")}).T
    by_value, figure = runs.groupby(lambda name: int(name.split(".")[0])), Figure(layout="constrained")
    for axes, metric in zip(figure.subplots(1, 3), ("rank1", "map", "minp"), strict=True):
        axes.errorbar(list(by_value.groups), by_value[metric].mean(), by_value[metric].std())
        axes.set(xlabel="cell", ylabel=metric)
    figure.savefig("out.pdf")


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
