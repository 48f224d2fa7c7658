"""Figures that papers report, from `published.toml`, each with its source and the protocol that it fits.

They were not measured here, so they never share a board with records.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from reidbench._util.toml_files import read_toml
from reidbench.protocol.schema import load_protocol, protocol_names
from reidbench.report.rows import grouped
from reidbench.report.table import Column, Table, TableCell
from reidbench.scoring.metrics import METRIC_HEADINGS

TITLE = "Paper-reported figures"
INTRODUCTION = (
    "These figures, in %, are quoted from their sources. They were not measured with reidbench, and cannot "
    "be compared with its boards. Each stands under the protocol that its method's code follows, unless a "
    "note says otherwise."
)
_METRICS = ("rank1", "map", "minp")


@dataclass(frozen=True)
class Published:
    """One method's figures under one protocol, in %."""

    label: str  # with its venue, and any re-ranking or extra inputs
    year: int
    assisted: bool  # by re-ranking, or by inputs beyond the data set's training images and ImageNet
    learns_from: str | None
    protocol: str
    metrics: Mapping[str, float]
    source: str
    url: str
    notes: tuple[str, ...]
    caveats: tuple[str, ...]

    @property
    def citation(self) -> str:
        return ", ".join(filter(None, [self.source, self.url]))


@cache
def all_published() -> list[Published]:
    stored = read_toml(files("reidbench.report") / "published.toml", "published figures", 1)
    return [
        _published(name, stored["methods"][name], source, protocol, values)
        for source in stored["sources"]
        for name, protocol, *values in source["figures"]
    ]


def published_results(fingerprint: str) -> list[Published]:
    """Return the figures for the protocol with this fingerprint, whatever its user calls it."""
    return [found for found in all_published() if _fingerprint_of(found.protocol) == fingerprint]


def _published(
    name: str, method: dict[str, Any], source: dict[str, Any], protocol: str, values: list[float]
) -> Published:
    aids = ["re-ranked"] if method.get("rerank") else []
    if "extra" in method:
        aids.append(f"with {method['extra']}")
    variant = f", in {source['variant']}" if "variant" in source else ""
    unsupervised = ["unsupervised"] if method.get("learns_from") == "neither" else []
    metrics = dict(zip(source["metrics"], values, strict=True))
    notes = [entry["note"] for entry in (method, source) if "note" in entry]
    return Published(
        label=", ".join([f"{name} ({method['venue']} {method['year']}){variant}", *unsupervised, *aids]),
        year=method["year"],
        assisted=bool(aids),
        learns_from=method.get("learns_from", "identities") or None,
        protocol=protocol,
        metrics={metric: value for metric, value in metrics.items() if not math.isnan(value)},
        source=source["source"],
        url=source.get("url", ""),
        notes=tuple(notes),
        caveats=() if name in source.get("own", ()) else ("Second-hand: quoted from other authors' table.",),
    )


@cache
def _fingerprint_of(protocol: str) -> str | None:
    return load_protocol(protocol).fingerprint if protocol in protocol_names() else None


def published_tables() -> dict[str, dict[str, Table]]:
    """Return a table for each protocol, by the name of its data set and then by the protocol's name."""
    tables: dict[str, dict[str, Table]] = {}
    for name, results in sorted(grouped(all_published(), lambda found: found.protocol).items()):
        protocol = load_protocol(name)
        data = protocol.expects.name if protocol.expects else name
        notes = [f"The figures are paper-reported, in %. The protocol is {name}: {protocol.description}."]
        tables.setdefault(data, {})[name] = _table(f"{data}: {protocol.heading}", results, notes, False)
    return tables


def all_published_table() -> Table:
    return _table(TITLE, all_published(), [INTRODUCTION], with_protocol=True)


def _table(title: str, results: list[Published], notes: list[str], with_protocol: bool) -> Table:
    results = sorted(results, key=lambda found: (found.protocol, found.assisted, -found.metrics["rank1"]))
    metrics = [Column(METRIC_HEADINGS[name], 2) for name in _METRICS]
    columns = [Column("Method"), Column("Protocol"), *metrics, Column("Source", in_print=False)]
    rows = [
        [
            TableCell(found.label),
            TableCell(found.protocol if with_protocol else None),
            *(TableCell(found.metrics.get(name)) for name in _METRICS),
            TableCell(found.source, link=found.url),
        ]
        for found in results
    ]
    return Table(
        title, columns, rows, notes, caveats=[found.caveats + found.notes for found in results]
    ).without_empty_columns()
