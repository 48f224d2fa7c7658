"""Write a table as LaTeX, with users' text escaped."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import groupby

from reidbench.report.formats import one_line
from reidbench.report.table import Cell, Column, Table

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
_DOCUMENT = r"""\documentclass{article}
\usepackage[a4paper,margin=15mm]{geometry}
\usepackage{booktabs,graphicx}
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
    """Return a table float with its notes in the caption. It needs the packages booktabs and graphicx."""
    table = table.footnoted()
    names = [latex_text(str(row[0].value or "")) for row in table.rows]
    if table.numbered:
        names = [rf"\makebox[1.5em][r]{{{place}}}\enspace{{}}{name}" for place, name in enumerate(names, 1)]
    return _float(" ".join([f"{table.title}.", *table.notes]), label, _tabular(table, names))


def latex_with_footnotes(table: Table, label: str) -> str:
    """As `latex`, with the caveats under the table and their numbers raised beside the rows' names."""
    names = [
        latex_text(str(row[0].value)) + _raised(sorted(table.footnote_numbers[text] for text in own))
        for row, own in zip(table.rows, table.caveats, strict=True)
    ]
    notes = [
        *map(latex_text, table.shared_caveats),
        *(f"{_raised([number])}{latex_text(text)}" for text, number in table.footnote_numbers.items()),
    ]
    footnotes = [note.replace("/", r"/\allowbreak{}") for note in notes]  # so that an address can break
    below = [r"\par\smallskip", r"\parbox{\linewidth}{\scriptsize\raggedright", *footnotes, "}"]
    caption = " ".join([f"{table.title}.", *table.notes])
    return _float(caption, label, [r"\smallskip", *_tabular(table, names), *(below if notes else ())])


def latex_document(body: str) -> str:
    return _DOCUMENT % body


def _raised(numbers: Sequence[int]) -> str:
    return rf"\textsuperscript{{{','.join(map(str, numbers))}}}" if numbers else ""


def _float(caption: str, label: str, body: Sequence[str]) -> str:
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{latex_text(caption)}}}",
        rf"\label{{tab:{label}}}",
        *body,
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _tabular(table: Table, names: Sequence[str]) -> list[str]:
    """The grid, shrunk if it is wider than the page. `names` are the first column, as LaTeX."""
    levels = max(len(column.groups) for column in table.columns)
    alignment = "".join("l" if not column.numeric else "c" if levels else "r" for column in table.columns)
    body = []
    for number, (name, row) in enumerate(zip(names, table.rows, strict=True)):
        if number in table.section_starts:
            body.append(r"\midrule")
        cells = zip(table.columns[1:], row[1:], strict=True)
        body.append(_line([name, *(_cell(table, column, cell) for column, cell in cells)]))
    return [
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *(line for level in range(levels) for line in _group_headings(table.columns, level)),
        _line([latex_text(column.heading) for column in table.columns]),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
    ]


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


def _cell(table: Table, column: Column, cell: Cell) -> str:
    if cell.value is None and column.groups:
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
