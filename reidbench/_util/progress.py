"""Progress and notices. They go through the logger "reidbench" at level INFO, and a higher level hides them.

They appear on standard error, so that standard output holds only results.
"""

import logging
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_LOG_LINES = 10
# All control characters but tabs and line ends, and the marks that reverse the direction of text.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")
_said: set[str] | None = None  # the notices so far, inside `each_notice_once`


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot move the cursor or command the terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class _DefaultHandler(logging.Handler):
    """Prints to the current `sys.stderr`, unless the program has a console handler of its own."""

    def emit(self, record: logging.LogRecord) -> None:
        others = logger.handlers + (logging.root.handlers if logger.propagate else [])
        if not any(_is_console(handler) for handler in others if handler is not self):
            print(self.format(record), file=sys.stderr, flush=True)


def _is_console(handler: logging.Handler) -> bool:
    """Files and buffers are not consoles. Handlers of other kinds, such as rich's, are taken to be."""
    if isinstance(handler, logging.StreamHandler):
        return handler.stream in (sys.stderr, sys.stdout, sys.__stderr__, sys.__stdout__)
    return not isinstance(handler, logging.NullHandler)


logger = logging.getLogger("reidbench")
logger.addHandler(_DefaultHandler())
if logger.level == logging.NOTSET:  # the caller may have set it before this module was imported
    logger.setLevel(logging.INFO)


def notice(message: str) -> None:
    """Tell the user something that is not a result. A command says each notice only once."""
    if _said is not None:
        if message in _said:
            return
        _said.add(message)
    logger.info(printable(message), stacklevel=2)


def status(message: str) -> None:
    """Say how the work is going. Unlike a notice, this is said again when the same step comes again."""
    logger.info(printable(message), stacklevel=2)


@contextmanager
def each_notice_once() -> Iterator[None]:
    global _said
    _said = set()
    try:
        yield
    finally:
        _said = None


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield `advance(count)`. A terminal gets a bar; a log gets a line now and then.

    So do other threads than the main one, since two bars would overwrite each other.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if logger.isEnabledFor(logging.INFO) and sys.stderr.isatty() and is_main:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(printable(label)), total=total)
            yield lambda count: bar.advance(task, count)
        return

    done = first_count = 0
    first_ended = last_line = time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, first_count, first_ended, last_line
        now = time.monotonic()
        if not done:  # the first step may have loaded a model, so it says little of the pace
            first_count, first_ended = count, now
        done += count
        if now - last_line >= _SECONDS_BETWEEN_LOG_LINES and 0 < done < total:
            last_line = now
            line = f"{label}: {done}/{total}"
            if done > first_count:
                line += f", {duration((now - first_ended) * (total - done) / (done - first_count))} left"
            status(line)

    yield advance
