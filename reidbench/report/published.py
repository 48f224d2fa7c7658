"""Figures that papers report, from `published.toml`, each with its source and the protocol that it fits.

They were not measured here, so they never share a board with records.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from reidbench._util.toml_files import read_toml
from reidbench.protocol.schema import load_protocol, protocol_names
from reidbench.report.rows import grouped
from reidbench.report.table import Cell, Column, Table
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
    notes: Sequence[str]
    caveats: Sequence[str]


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
    metrics = zip(source["metrics"], values, strict=True)
    return Published(
        label=", ".join([f"{name} ({method['venue']} {method['year']}){variant}", *unsupervised, *aids]),
        year=method["year"],
        assisted=bool(aids),
        learns_from=method.get("learns_from", "identities") or None,
        protocol=protocol,
        metrics={metric: value for metric, value in metrics if not math.isnan(value)},
        source=source["source"],
        url=source.get("url", ""),
        notes=[entry["note"] for entry in (method, source) if "note" in entry],
        caveats=[] if name in source.get("own", ()) else ["Second-hand: quoted from other authors' table."],
    )


@cache
def _fingerprint_of(protocol: str) -> str | None:
    return load_protocol(protocol).fingerprint if protocol in protocol_names() else None


def published_tables() -> dict[str, Table]:
    """Return a table for each protocol, by its name."""
    tables = {}
    for name, results in sorted(grouped(all_published(), lambda found: found.protocol).items()):
        protocol = load_protocol(name)
        data = protocol.expects.name if protocol.expects else name
        note = f"The figures are paper-reported, in %. The protocol is {name}: {protocol.description}."
        tables[name] = published_table(results, f"{data}: {protocol.heading}", note)
    return tables


def published_table(results: Sequence[Published], title: str = TITLE, note: str = INTRODUCTION) -> Table:
    results = sorted(results, key=lambda found: (found.protocol, found.assisted, -found.metrics["rank1"]))
    protocols = [found.protocol for found in results]
    columns = [
        Column("Method", [found.label for found in results]),
        Column("Protocol", protocols if len(set(protocols)) > 1 else ()),
        *(Column(METRIC_HEADINGS[name], [row.metrics.get(name) for row in results], 2) for name in _METRICS),
        Column("Source", [Cell(found.source, link=found.url) for found in results], in_print=False),
    ]
    return Table(title, columns, [note], caveats=[[*found.caveats, *found.notes] for found in results])
