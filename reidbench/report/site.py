"""Build every file of a leaderboard folder from records."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from reidbench._util.hashing import digest
from reidbench._util.names import natural_order
from reidbench.report import published
from reidbench.report.boards.board import GROUPS, Board
from reidbench.report.boards.detection import detection_boards
from reidbench.report.boards.reid import reid_boards
from reidbench.report.boards.summary import described_methods, findings, purpose, training_data
from reidbench.report.boards.translation import translation_boards
from reidbench.report.charts import Curves, Style, styles_of
from reidbench.report.descriptions import Settings
from reidbench.report.generated import Output, Picture
from reidbench.report.latex import latex
from reidbench.report.page import RecordLink, page
from reidbench.report.rows import grouped
from reidbench.report.table import Column, Table, TableCell, csv_text, markdown, markdown_text
from reidbench.report.wording import GLOSSARY
from reidbench.runs.provenance import Provenance

_INTRODUCTION = """\
`reidbench leaderboard` generates this file from the records. **[The interactive page](index.html)** has the
same tables with every interval, the paired test of any two rows, results by camera, and each row's command.
"""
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
    styles, quoted = board_styles(boards), published.published_tables()
    texts = {slug: markdown(board.table) for slug, board in boards.items()}
    quoted_text = _published_markdown(quoted)
    quoted_latex = [latex(table, name) for tables in quoted.values() for name, table in tables.items()]
    files: dict[str, Output] = {
        "README.md": _readme(boards, texts, quoted_text, settings),
        "index.html": page(boards, quoted, styles, settings, record_link),
        "tables/published.md": f"# {published.TITLE}\n\n{quoted_text}",
        "tables/published.csv": csv_text(published.all_published_table()),
        "tables/published.tex": "\n".join(quoted_latex),
    }
    for slug, board in boards.items():
        files[f"tables/{slug}.md"] = f"# {markdown_text(board.table.title)}\n\n{texts[slug]}"
        files[f"tables/{slug}.csv"] = csv_text(board.table)
        files[f"tables/{slug}.tex"] = latex(_with_short_caption(board.table), slug)
        files[f"plots/{slug}.png"] = _plot(board, styles)
    return files


def _with_short_caption(table: Table) -> Table:
    return replace(table, notes=table.notes[:2], details=[*table.notes[2:], *table.details])


def board_styles(boards: Mapping[str, Board]) -> dict[str, Style]:
    # The fullest boards choose first, so that their best rows get the solid lines.
    ordered = sorted(boards.values(), key=lambda board: (board.is_study, -len(board.rows)))
    return styles_of(board.chart for board in ordered)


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


def _readme(boards: Mapping[str, Board], tables: Mapping[str, str], quoted: str, settings: Settings) -> str:
    """`tables` has each board's Markdown by its file name, and `quoted` has that of the papers' figures."""
    parts = [f"# {markdown_text(settings.title)}\n"]
    if question := purpose(boards):
        parts.append(f"{question}\n")
    for finding in findings(boards, settings):
        where = f"{finding.board.kind_of_data} ({finding.board.short_title})"
        parts.append(
            f"**{markdown_text(f'{where}: {finding.headline}')}** {markdown_text(finding.certainty)}\n"
        )
        parts.append(
            "".join(f"- {markdown_text(caveat)}\n" for caveat in [*finding.caveats, *finding.details])
        )
    parts.append(_INTRODUCTION)
    if settings.links:
        parts.append(
            " · ".join(f"[{markdown_text(text)}]({to})" for text, to in settings.links.items()) + "\n"
        )
    for group, slugs in grouped(boards, lambda slug: boards[slug].group).items():
        parts.append(f"## {group}\n")
        for slug in slugs:
            parts += _board_markdown(slug, boards[slug], tables[slug], settings)
    if methods := _methods(boards, settings):
        parts += ["## Methods\n", markdown(methods)]
    terms = "".join(f"- **{term}.** {meaning}\n" for term, meaning in GLOSSARY.items())
    parts += ["## Terms\n", terms, f"## {published.TITLE}\n", quoted, _downloads("published")]
    return "\n".join(filter(None, parts))


def _board_markdown(slug: str, board: Board, table: str, settings: Settings) -> list[str]:
    data = settings.data_named(board.data.name)
    about = " ".join(filter(None, [settings.folders.get(board.section), data.about, board.question]))
    source = f" [Source of the data]({data.url})." if data.url else ""
    fetch = f" To repeat a row, first run: {markdown_text(data.fetch)}" if data.fetch else ""
    parts = [f"### {markdown_text(board.table.title)}\n", f"{markdown_text(about)}{source}{fetch}\n"]
    for name, learnt_from in training_data(board, settings):
        words = markdown_text(f"Training data, {name}: {learnt_from.about} {learnt_from.setup}".strip())
        parts.append(f"{words} [Source]({learnt_from.url}).\n" if learnt_from.url else f"{words}\n")
    parts += [table, _downloads(slug)]
    if board.published:
        parts += [f"#### {markdown_text(board.published.title)}\n", markdown(board.published)]
    return [*parts, f"![{board.chart.caption}](plots/{slug}.png)\n"]


def _downloads(slug: str) -> str:
    return f"[CSV](tables/{slug}.csv), [LaTeX](tables/{slug}.tex)\n"


def _methods(boards: Mapping[str, Board], settings: Settings) -> Table | None:
    rows = [
        [TableCell(name), TableCell(about.title), TableCell(about.paper or about.url, link=about.url)]
        for name, about in described_methods(boards, settings)
    ]
    return Table("Methods", [Column("Name"), Column("In full"), Column("Paper")], rows) if rows else None


def _published_markdown(quoted: Mapping[str, Mapping[str, Table]]) -> str:
    parts = [f"{published.INTRODUCTION}\n"]
    for tables in quoted.values():
        parts += [f"### {markdown_text(table.title)}\n\n{markdown(table)}" for table in tables.values()]
    return "\n".join(parts)
