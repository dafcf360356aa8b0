"""Reading `runs.jsonl` into rows of the index, on several cores if there is much to read."""

import functools
import multiprocessing
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from harness.store.records import parse_briefly
from harness.store.summary import Summary

_PART_BYTES = 2 << 20
# Fewer parts are read sooner than processes are started.
_PARTS_WORTH_SHARING = 8
_MOST_PROCESSES = 4
# For each line: a summary's values, or what is wrong with the line, or None if it is blank.
Line = tuple[Any, ...] | str | None


def scan(path: Path, start: int, end: int) -> Iterator[list[Line]]:
    """Parse the lines between two offsets, and yield them in order, some at a time."""
    read = functools.partial(_read_part, path, end)
    starts = range(start, end, _PART_BYTES)
    # A process with threads cannot fork safely.
    if len(starts) < _PARTS_WORTH_SHARING or threading.active_count() > 1:
        yield from map(read, starts)
        return
    processes = min(_MOST_PROCESSES, os.cpu_count() or 1)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        yield from pool.map(read, starts)


def _read_part(path: Path, end: int, start: int) -> list[Line]:
    """Parse the lines that begin in one part of the file."""
    lines: list[Line] = []
    with path.open("rb", 1 << 18) as file:
        if start:
            # A line that begins before `start` belongs to the part before.
            file.seek(start - 1)
            file.readline()
        offset = file.tell()
        part_end = min(end, start + _PART_BYTES)
        while offset < part_end:
            line = file.readline()
            if not line:
                break
            try:
                lines.append(None if line.isspace() else tuple(Summary.of(parse_briefly(line), offset)))
            except ValueError as error:
                lines.append(str(error))
            offset += len(line)
    return lines
