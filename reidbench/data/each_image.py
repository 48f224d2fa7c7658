"""Work through every image of a data set, on all cores."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from logging.handlers import QueueHandler
from math import ceil
from queue import SimpleQueue
from typing import TypeVar

from reidbench._util.child_process import call_in_child
from reidbench._util.progress import logger, notice, progress
from reidbench._util.threads import core_count, thread_map
from reidbench.data.dataset import Entry, Reader
from reidbench.data.stored import FileReader, reads_in_threads

Result = TypeVar("Result")
Work = Callable[[Reader, Entry], Result]

# The images of one process. It starts in the time that 1,500 take, and an error waits for it to end.
_LEAST_SHARE, _MOST_SHARE = 4_000, 24_000
_MOST_PROCESSES = 8  # with more, handing over the entries and results takes as long as the work


def each_image(work: Work[Result], reader: Reader, entries: Sequence[Entry], label: str) -> list[Result]:
    """Return `work(reader, entry)` for each entry, showing progress. `work` must be importable.

    Small files are decoded mostly in Python, so threads would take turns. Many of them go to other processes.
    """
    threads = reads_in_threads(reader, entries)
    processes = min(core_count(), _MOST_PROCESSES, len(entries) // _LEAST_SHARE)
    with progress(label, len(entries)) as advance:
        # A plugin's own kind of reader may not be importable in another process.
        if not threads and processes > 1 and type(reader) is FileReader:
            return _in_processes(work, reader, entries, processes, advance)

        def counted(entry: Entry) -> Result:
            advance(1)
            return work(reader, entry)

        return thread_map(counted, entries, threads=threads)


def _in_processes(
    work: Work[Result], reader: Reader, entries: Sequence[Entry], count: int, advance: Callable[[int], None]
) -> list[Result]:
    size = ceil(len(entries) / (count * ceil(len(entries) / (count * _MOST_SHARE))))
    shares = [entries[start : start + size] for start in range(0, len(entries), size)]
    results: list[Result] = []
    with ThreadPoolExecutor(count) as pool:
        for start in range(0, len(shares), count):
            own, *others = shares[start : start + count]
            coming = [pool.submit(call_in_child, _share, work, reader, share, quiet=True) for share in others]
            for place, entry in enumerate(own):
                results.append(work(reader, entry))
                advance(1 + sum(place < len(share) for share in others))  # the others keep the same pace
            for future in coming:
                theirs, notices = future.result()
                results += theirs
                for message in notices:
                    notice(message)
    return results


def _share(work: Work[Result], reader: Reader, entries: Sequence[Entry]) -> tuple[list[Result], list[str]]:
    """In another process: the results, and the notices that the caller's logger should give."""
    records: SimpleQueue[logging.LogRecord] = SimpleQueue()
    logger.addHandler(QueueHandler(records))
    results = [work(reader, entry) for entry in entries]
    return results, [records.get().getMessage() for _ in range(records.qsize())]
