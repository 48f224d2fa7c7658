"""Build every file of a leaderboard folder from records."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from reidbench._util.hashing import digest
from reidbench._util.names import natural_order
from reidbench.report.boards.board import GROUPS, Board, Row, grouped
from reidbench.report.boards.detection import detection_boards
from reidbench.report.boards.published import published_table
from reidbench.report.boards.reid import reid_boards
from reidbench.report.boards.translation import translation_boards
from reidbench.report.charts import Curves, Style, styles_of
from reidbench.report.formats import csv_text, markdown, markdown_text
from reidbench.report.generated import Output, Picture
from reidbench.report.latex import latex
from reidbench.report.page import RecordLink, page
from reidbench.report.readme import readme
from reidbench.report.settings import Settings
from reidbench.runs.record import Provenance, Record

_NO_SETTINGS = Settings()


def make_boards(
    sections: Mapping[str, Sequence[Provenance]], settings: Settings = _NO_SETTINGS
) -> dict[str, Board]:
    """Return the boards by file name, in the page's order. A section is a sub-folder, or "" for the top."""
    makers: dict[str, Callable[[Sequence[Any]], list[Board]]] = {
        "reid": lambda records: reid_boards(records, settings),
        "translation": translation_boards,
        "detection": detection_boards,
    }
    has_main = any(record.kind == "reid" for record in sections.get("", ()))
    boards = [
        _within(section, board, has_main)
        for section, records in sections.items()
        for kind, alike in grouped(records, lambda record: record.kind).items()
        for board in makers[kind](alike)
    ]
    named = {}
    for slug, same_name in grouped(sorted(boards, key=_order), _slug).items():
        for board in same_name:
            mark = board.fingerprint[:8] if len(same_name) > 1 else ""
            name = f"{slug}.{mark}" if mark else str(slug)
            named[name] = _retitled(board, f"{board.table.title} [{mark}]") if mark else board
    return dict(sorted(named.items(), key=lambda item: _order(item[1])))


def _order(board: Board) -> tuple[object, ...]:
    """Within a group: re-identification first, and a data set's open sets after its other boards."""
    is_open = bool(board.ranking and board.ranking.leader.dir_curve)
    place = natural_order(board.section), board.data.name, is_open
    return GROUPS.index(board.group), not board.ranking, *place, tuple(board.words), board.fingerprint


def site(
    boards: Mapping[str, Board], settings: Settings = _NO_SETTINGS, record_link: RecordLink = lambda _: ""
) -> dict[str, Output]:
    """Each file's content, by its path in the folder. `record_link` gives a record's address from there."""
    published = published_table()
    styles = board_styles(boards)
    tables = {slug: board.table for slug, board in boards.items()} | {"published": published}
    texts = {slug: markdown(table) for slug, table in tables.items()}
    files: dict[str, Output] = {
        "README.md": readme(boards, texts, published, settings),
        "index.html": page(boards, published, styles, settings, record_link),
    }
    for slug, table in tables.items():
        files[f"tables/{slug}.md"] = f"# {markdown_text(table.title)}\n\n{texts[slug]}"
        files[f"tables/{slug}.csv"] = csv_text(table)
        files[f"tables/{slug}.tex"] = latex(table, slug)
    return files | {f"plots/{slug}.png": _plot(board, styles) for slug, board in boards.items()}


def board_styles(boards: Mapping[str, Board]) -> dict[str, Style]:
    # The fullest boards choose first, so that their best rows get the solid lines.
    ordered = sorted(boards.values(), key=lambda own: (own.is_study, -len(own.rows)))
    return styles_of((board.chart for board in ordered), _plain_names(ordered))


def _plain_names(boards: Sequence[Board]) -> dict[str, str]:
    """Map a name such as "dense [trained on simulator]" to the plain one of that model on other boards."""

    def model(row: Row[Record]) -> tuple[str, ...]:
        return row.records[0].label, *(fold.fingerprint for fold in row.records[0].training)

    rows = [board.rows for board in boards if board.ranking]
    plain = {model(row) for own in rows for row in own if row.name == row.records[0].label}
    names = {row.name: row.records[0].label for own in rows for row in own if model(row) in plain}
    for own in rows:  # rows that stand side by side must keep styles of their own
        for alike in grouped(own, lambda row: names.get(row.name, row.name)).values():
            if len(alike) > 1:
                names.update({row.name: row.name for row in alike})
    return names


def _slug(board: Board) -> str:
    return ".".join(re.sub(r"[^a-z0-9]+", "-", word.lower())[:40].strip("-") or "x" for word in board.words)


def _retitled(board: Board, title: str) -> Board:
    return replace(board, table=replace(board.table, title=title))


def _within(section: str, board: Board, is_study: bool) -> Board:
    if not section:
        return board
    moved = replace(
        board,
        words=(section, *board.words),
        fingerprint=digest(section, board.fingerprint),
        section=section,
        is_study=is_study,
    )
    return _retitled(moved, f"{section}: {board.table.title}")


def _plot(board: Board, styles: Mapping[str, Style]) -> Picture:
    chart, title = board.chart, board.table.title

    def draw(path: Path) -> None:  # --check needs neither Pillow nor matplotlib
        if isinstance(chart, Curves):
            from reidbench.report.pictures.curves import save_curves

            save_curves(chart, title, path, styles)
        else:
            from reidbench.report.pictures.plots import save_points

            save_points(chart, title, path, styles)

    return Picture(digest(title, vars(chart), [(name, styles[name]) for name in chart.rows]), draw)
