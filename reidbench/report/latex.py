"""Write a table as LaTeX, with users' text escaped."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from textwrap import wrap

from reidbench.report.table import Column, Table, TableCell, one_line

_ESCAPES = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # they would be read as options of \\
    | {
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
)
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"  # those that LaTeX has a command for
_IN_EVERY_FONT = "¹²³µ·§ßøØæÆœŒłŁ–—‘’“”…"
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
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
    printed = table.with_columns(lambda index: table.columns[index].in_print)
    environment = "table" if _width(printed) <= _LETTERS_IN_A_COLUMN else "table*"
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
        *_tabular(printed),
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
            if not column.in_print and cell.value not in (None, "")
        ]
        if texts:
            yield f"{row[0].value}: {'; '.join(texts)}"


def _heading_lines(column: Column) -> list[str]:
    return wrap(one_line(column.heading), _HEADING_LETTERS, break_long_words=False, break_on_hyphens=False)


def _width(table: Table) -> int:
    """Estimate the table's width, in letters."""

    def letters(column: Column, cell: TableCell) -> int:
        small_type = 5 if cell.spread is not None else 12 if column.headline else 0
        return len(column.text(cell.value)) + small_type

    return sum(
        2 + max([*map(len, _heading_lines(column)), *(letters(column, row[index]) for row in table.rows)])
        for index, column in enumerate(table.columns)
    )


def _tabular(table: Table) -> list[str]:
    """The grid, shrunk if it is wider than its float."""
    levels = max(len(column.groups) for column in table.columns)
    alignment = "".join("c" if levels else "r" if column.numeric else "l" for column in table.columns[1:])
    headings = [list(map(latex_text, _heading_lines(column))) for column in table.columns]
    body = []
    for number, row in enumerate(table.rows):
        if number in table.section_starts:
            body.append(r"\midrule")
        place = rf"\makebox[1.5em][r]{{{number + 1}}}\enspace{{}}" if table.numbered else ""
        name = place + latex_text(str(row[0].value)) + _raised(table.footnotes_of(number))
        cells = zip(table.columns[1:], row[1:], strict=True)
        body.append(_line([name, *(_cell(table, column, cell) for column, cell in cells)]))
    return [
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{alignment}}}",
        r"\toprule",
        *(line for level in range(levels) for line in _group_headings(table.columns, level)),
        _line(list(map(_stacked, headings))),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
    ]


def _stacked(lines: Sequence[str]) -> str:
    joined = r"\\".join(lines)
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


def _cell(table: Table, column: Column, cell: TableCell) -> str:
    if cell.value in (None, ""):
        return "--"
    text = latex_text(column.text(cell.value))
    text = rf"\textbf{{{text}}}" if table.is_best(column, cell) else text
    if cell.spread is not None:
        return rf"{text}\,{{\scriptsize$\pm$\,{column.text(cell.spread)}}}"
    if column.headline and cell.interval:
        return rf"{text} {{\scriptsize({column.interval_text(cell)})}}"
    return text


def _line(texts: Sequence[str]) -> str:
    return " & ".join(texts) + r" \\"
