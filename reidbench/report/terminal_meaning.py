"""Print what a run's score means."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from reidbench.report.formats import one_line
from reidbench.report.meaning import Meaning


def print_meaning(meaning: Meaning) -> None:
    console = Console(highlight=False)
    console.print(Text("\n".join(["", *map(one_line, meaning.sentences)])), soft_wrap=True)
    table = Table(box=None, show_header=False)
    for justify in ("right", "left", "right", "left"):
        table.add_column(justify=justify, overflow="fold")
    for line in meaning.lines:
        texts = (f"#{line.place}" if line.place else "", line.name, f"{line.value:.1%}", line.remark)
        table.add_row(*(Text(one_line(text), "bold" if line.is_this_run else "") for text in texts))
    if meaning.lines:
        console.print(table)
    lines = [f"Next, {one_line(meaning.advice)}", *(f"  {one_line(command)}" for command in meaning.commands)]
    console.print(Text("\n".join(lines)), soft_wrap=True)
