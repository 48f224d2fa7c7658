"""Build every file of a leaderboard folder: the web page, the README, and each board's tables and plot."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from reidbench._util.hashing import digest
from reidbench._util.names import natural_order
from reidbench.report import published
from reidbench.report.boards import summary
from reidbench.report.boards.board import GROUPS, Board
from reidbench.report.boards.detection import detection_boards
from reidbench.report.boards.reid import reid_boards
from reidbench.report.boards.translation import translation_boards
from reidbench.report.charts import Chart, Curves, Style, styles_of
from reidbench.report.descriptions import NO_SETTINGS, Settings
from reidbench.report.generated import Output
from reidbench.report.latex import latex
from reidbench.report.page import page
from reidbench.report.rows import grouped
from reidbench.report.table import Cell, Column, Table, csv_text, markdown, markdown_text
from reidbench.report.wording import GLOSSARY
from reidbench.runs.provenance import Provenance

_INTRODUCTION = """\
`reidbench leaderboard` generates this file from the records. **[The interactive page](index.html)** has the
same tables with every interval, the paired test of any two rows, results by camera, and each row's command.
"""


def make_boards(
    sections: Mapping[str, Sequence[Provenance]], settings: Settings = NO_SETTINGS
) -> dict[str, Board]:
    """Return the boards by file name, in the page's order. A section is a sub-folder, or "" for the top."""
    makers: dict[str, Callable[[Sequence[Any]], list[Board]]] = {
        "reid": partial(reid_boards, descriptions=settings),
        "translation": translation_boards,
        "detection": detection_boards,
    }
    has_main = any(record.kind == "reid" for record in sections.get("", ()))
    boards = []
    for section, records in sections.items():
        for kind, alike in grouped(records, lambda record: record.kind).items():
            for board in makers[kind](alike):
                if section:
                    board.section, board.is_study = section, has_main
                    board.fingerprint = digest(section, board.fingerprint)
                    board.table.title = f"{section}: {board.table.title}"
                boards.append(board)
    namesakes, named = grouped(boards, _slug), {}
    for board in sorted(boards, key=_order):
        slug = _slug(board)
        if len(namesakes[slug]) > 1:
            slug += f".{board.fingerprint[:8]}"
            board.table.title += f" [{board.fingerprint[:8]}]"
        named[slug] = board
    return named


def _order(board: Board) -> tuple[object, ...]:
    """Within a group: re-identification first, and a data set's open sets after its other boards."""
    is_open = bool(board.ranking and board.ranking.leader.dir_curve)
    place = natural_order(board.section), board.data.name, is_open
    return GROUPS.index(board.group), not board.ranking, *place, tuple(board.words), board.fingerprint


def _slug(board: Board) -> str:
    words = [board.section, *board.words] if board.section else board.words
    return ".".join(re.sub(r"[^a-z0-9]+", "-", word.lower())[:40].strip("-") or "x" for word in words)


def site(
    boards: Mapping[str, Board], settings: Settings = NO_SETTINGS, links: Mapping[int, str] | None = None
) -> dict[str, str | Output]:
    """Each file's content, by its path in the folder. `links` has each record's address, by its `id`."""
    # The fullest boards choose first, so that their best rows get the solid lines.
    by_size = sorted(boards.values(), key=lambda board: (board.is_study, -len(board.rows)))
    # Points have no dashes to tell equal colours apart, so they must not inherit the styles of curves.
    by_kind = grouped((board.chart for board in by_size), lambda chart: chart.kind)
    styles = {kind: styles_of(charts) for kind, charts in by_kind.items()}
    quoted = published.published_tables()
    quoted_text = f"{published.INTRODUCTION}\n\n" + "\n".join(_titled(table, 3) for table in quoted.values())
    files: dict[str, str | Output] = {
        "README.md": "\n".join(filter(None, _readme(boards, quoted_text, settings))),
        "index.html": page(boards, quoted, styles, settings, links or {}),
        "tables/published.md": f"# {published.TITLE}\n\n{quoted_text}",
        "tables/published.csv": csv_text(published.published_table(published.all_published())),
        "tables/published.tex": "\n".join(latex(table, name) for name, table in quoted.items()),
    }
    for slug, board in boards.items():
        table, chart = board.table, board.chart
        with_short_caption = replace(table, notes=table.notes[:2], details=[*table.notes[2:], *table.details])
        shows = digest(table.title, vars(chart), [(name, styles[chart.kind][name]) for name in chart.rows])
        files[f"tables/{slug}.md"] = _titled(table, 1)
        files[f"tables/{slug}.csv"] = csv_text(table)
        files[f"tables/{slug}.tex"] = latex(with_short_caption, slug)
        files[f"plots/{slug}.png"] = Output(shows, partial(_draw, chart, table.title, styles[chart.kind]))
    return files


def _draw(chart: Chart, title: str, styles: Mapping[str, Style], path: Path) -> None:
    if isinstance(chart, Curves):  # --check needs neither Pillow nor matplotlib
        from reidbench.report.pictures.curves import save_curves

        save_curves(chart, title, path, styles)
    else:
        from reidbench.report.pictures.plots import save_points

        save_points(chart, title, path, styles)


def _titled(table: Table, level: int) -> str:
    return f"{'#' * level} {markdown_text(table.title)}\n\n{markdown(table)}"


def _readme(boards: Mapping[str, Board], quoted: str, settings: Settings) -> Iterator[str]:
    """Yield its paragraphs. `quoted` is the Markdown of the papers' figures."""
    yield f"# {markdown_text(settings.title)}\n"
    if question := summary.purpose(boards):
        yield f"{question}\n"
    for finding in summary.findings(boards, settings):
        lead = f"{finding.board.kind_of_data} ({finding.board.short_title}): {finding.headline}"
        yield f"**{markdown_text(lead)}** {markdown_text(finding.certainty)}\n"
        yield "".join(f"- {markdown_text(caveat)}\n" for caveat in [*finding.caveats, *finding.details])
    yield _INTRODUCTION
    if settings.links:
        yield " · ".join(f"[{markdown_text(text)}]({to})" for text, to in settings.links.items()) + "\n"
    for group, slugs in grouped(boards, lambda slug: boards[slug].group).items():
        yield f"## {group}\n"
        for slug in slugs:
            yield from _board_markdown(slug, boards[slug], settings)
    if methods := summary.described_methods(boards, settings):
        columns = [
            Column("Name", [name for name, _ in methods]),
            Column("In full", [about.title for _, about in methods]),
            Column("Paper", [Cell(about.paper or about.url, link=about.url) for _, about in methods]),
        ]
        yield _titled(Table("Methods", columns), 2)
    yield "## Terms\n\n" + "".join(f"- **{term}.** {meaning}\n" for term, meaning in GLOSSARY.items())
    yield from (f"## {published.TITLE}\n", quoted, _downloads("published"))


def _board_markdown(slug: str, board: Board, settings: Settings) -> Iterator[str]:
    data = settings.data_named(board.data.name)
    about = " ".join(filter(None, [settings.folders.get(board.section), data.about, board.question]))
    source = f" [Source of the data]({data.url})." if data.url else ""
    fetch = f" To repeat a row, first run: {markdown_text(data.fetch)}" if data.fetch else ""
    yield f"### {markdown_text(board.table.title)}\n"
    yield f"{markdown_text(about)}{source}{fetch}\n"
    for name, learnt_from in summary.training_data(board, settings):
        words = markdown_text(f"Training data, {name}: {learnt_from.about} {learnt_from.setup}")
        yield f"{words} [Source]({learnt_from.url}).\n" if learnt_from.url else f"{words}\n"
    yield markdown(board.table)
    yield _downloads(slug)
    if board.published:
        yield _titled(board.published, 4)
    yield f"![{board.chart.caption}](plots/{slug}.png)\n"


def _downloads(slug: str) -> str:
    return f"[CSV](tables/{slug}.csv), [LaTeX](tables/{slug}.tex)\n"
