"""Write a table as LaTeX, with users' text escaped."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from textwrap import wrap

from reidbench.report.table import Cell, Column, Table, one_line

_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # they would be read as options of \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "†": r"\dag{}",
    "°": r"\textdegree{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "→": r"$\rightarrow$",
    "✓": r"\checkmark{}",
    "✗": r"$\times$",
}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"  # those that LaTeX has a command for
_IN_EVERY_FONT = "¹²³µ·§ßøØæÆœŒłŁ–—‘’“”…"
_COMBINING_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_COMBINING_MARKS, "`'^~=u.\"rHvc", strict=True))  # LaTeX's command for each
_LETTERS_IN_A_COLUMN = 66  # about what fits one column of a two-column paper, in small type
_HEADING_LETTERS = 12
_DOCUMENT = r"""\documentclass{article}
\usepackage[a4paper,margin=15mm]{geometry}
\usepackage{amssymb,booktabs,graphicx}
\pagestyle{empty}
\makeatletter\setlength{\@fptop}{0pt}\makeatother
\begin{document}
%s\end{document}
"""


def latex_text(text: str) -> str:
    escaped = "".join(map(_latex_character, unicodedata.normalize("NFC", one_line(text))))
    return re.sub(r"-(?=-)", "-{}", escaped)  # two hyphens would make a dash


@cache
def _latex_character(character: str) -> str:
    if character in _ESCAPES or character.isascii() or character in _IN_EVERY_FONT:
        return _ESCAPES.get(character, character)
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.capitalize() if character.isupper() else name.lower()}$"
    parts = unicodedata.normalize("NFD", character)
    letter, accent = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    # pdfLaTeX stops at a character that it has no glyph for. XeLaTeX and LuaLaTeX get the character itself.
    return rf"{{\ifdefined\Umathchar {character}\else(U+{ord(character):04X})\fi}}"


def latex(table: Table, label: str) -> str:
    """Return a float, with the caveats under the table and the details in comments.

    A narrow table takes one column of a two-column paper, and a wide one takes both.
    """
    printed = [column for column in table.columns if column.in_print]
    environment = "table" if sum(map(_width, printed)) <= _LETTERS_IN_A_COLUMN else "table*"
    footnotes = [
        *map(latex_text, table.shared_caveats),
        *(f"{_raised([number])}{latex_text(text)}" for text, number in table.footnote_numbers.items()),
    ]
    breakable = [text.replace("/", r"/\allowbreak{}") for text in footnotes]  # for addresses
    below = [r"\par\smallskip", r"\parbox{\linewidth}{\footnotesize\raggedright", *breakable, "}"]
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        rf"\begin{{{environment}}}",
        r"\centering",
        rf"\caption{{{latex_text(' '.join([f'{table.title}.', *table.notes]))}}}",
        rf"\label{{tab:{label}}}",
        r"\smallskip\small\setlength{\tabcolsep}{4pt}",
        r"\providecommand{\checkmark}{$\surd$}% amssymb has a better one",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # it only ever shrinks
        *_tabular(table, printed),
        *(below if footnotes else ()),
        rf"\end{{{environment}}}",
        *(f"% {one_line(text)}" for text in [*table.all_details, *_unprinted_cells(table)]),
    ]
    return "\n".join(lines) + "\n"


def latex_document(body: str) -> str:
    return _DOCUMENT % body


def _raised(numbers: Sequence[int]) -> str:
    return rf"\textsuperscript{{{','.join(map(str, numbers))}}}" if numbers else ""


def _unprinted_cells(table: Table) -> Iterator[str]:
    for row in table.rows:
        texts = [
            f"{column.heading} {column.text(cell.value)} {cell.link}".strip()
            for column, cell in zip(table.columns, row, strict=True)
            if not column.in_print and not cell.is_empty
        ]
        if texts:
            yield f"{row[0].value}: {'; '.join(texts)}"


def _heading_lines(column: Column) -> list[str]:
    return wrap(one_line(column.heading), _HEADING_LETTERS, break_long_words=False, break_on_hyphens=False)


def _width(column: Column) -> int:
    """Estimate a column's width, in letters. Deviations and intervals are in small type."""
    cells = (
        len(column.text(cell.value)) + (5 if cell.spread is not None else 12 if column.headline else 0)
        for cell in column.cells
    )
    return 2 + max([*map(len, _heading_lines(column)), *cells])


def _tabular(table: Table, columns: Sequence[Column]) -> Iterator[str]:
    names, *others = columns
    levels = max(len(column.groups) for column in columns)
    alignment = "".join("c" if levels else "r" if column.numeric else "l" for column in others)
    yield rf"\begin{{tabular}}{{l{alignment}}}"
    yield r"\toprule"
    for level in range(levels):
        yield from _group_headings(columns, level)
    yield _line(list(map(_heading, columns)))
    for row, name in enumerate(names.cells):
        if row == 0 or row in table.section_starts:
            yield r"\midrule"
        place = rf"\makebox[1.5em][r]{{{row + 1}}}\enspace{{}}" if table.numbered else ""
        marked_name = place + latex_text(str(name.value)) + _raised(table.footnotes_of(row))
        yield _line([marked_name, *(_cell(column, column.cells[row]) for column in others)])
    yield r"\bottomrule"
    yield r"\end{tabular}}"


def _heading(column: Column) -> str:
    lines = _heading_lines(column)
    joined = r"\\".join(map(latex_text, lines))
    return rf"\begin{{tabular}}[b]{{@{{}}c@{{}}}}{joined}\end{{tabular}}" if len(lines) > 1 else joined


def _group_headings(columns: Sequence[Column], level: int) -> list[str]:
    """One line of headings that span their columns, and the rules under them."""
    headings, rules, first = [], [], 1
    for groups, spanned in groupby(columns, lambda column: column.groups[: level + 1]):
        width = len(list(spanned))
        if len(groups) > level:
            headings.append(rf"\multicolumn{{{width}}}{{c}}{{{latex_text(groups[level])}}}")
            rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
        else:
            headings += [""] * width
        first += width
    return [_line(headings), " ".join(rules)]


def _cell(column: Column, cell: Cell) -> str:
    if cell.is_empty:
        return "--"
    text = latex_text(column.text(cell.value))
    text = rf"\textbf{{{text}}}" if column.is_best(cell) else text
    if cell.spread is not None:
        return rf"{text}\,{{\scriptsize$\pm$\,{column.text(cell.spread)}}}"
    if column.headline and cell.interval:
        return rf"{text} {{\scriptsize({column.interval_text(cell)})}}"
    return text


def _line(texts: Sequence[str]) -> str:
    return " & ".join(texts) + r" \\"
