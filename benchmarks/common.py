"""Running the command line as a user does, and printing figures beside their targets."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

ROOT = Path(__file__).resolve().parent.parent
Record = dict[str, Any]
_Given = TypeVar("_Given")


def with_this_checkout() -> dict[str, str]:
    """The environment, in which `harness` is this checkout's from any folder."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))}


@contextmanager
def empty_cache() -> Iterator[None]:
    """Give the commands of the block a build cache of their own."""
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, KERNELRANK_CACHE=cache):
        yield


def parser_with_device(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", default="cuda", help="default: cuda; cpu only tries the benchmark out")
    return parser


def judge(
    *arguments: str | Path,
    competition: Path = ROOT,
    out: str = "",
    device: str = "cuda",
    verb: str = "run",
    environment: Mapping[str, str] | None = None,
) -> tuple[list[Record], float]:
    """The JSON lines of one command, and its wall time in seconds. $KERNELRANK_KEEP names a file for them."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [
            sys.executable,
            "-m",
            "harness",
            verb,
            *arguments,
            f"--device={device}",
            "--json",
            "--out",
            out or scratch,
        ]
        started = time.monotonic()
        variables = {**with_this_checkout(), **(environment or {})}
        done = subprocess.run(command, cwd=competition, env=variables, stdout=subprocess.PIPE)
        wall_s = time.monotonic() - started
    with open(os.environ.get("KERNELRANK_KEEP", os.devnull), "ab") as kept:
        kept.write(done.stdout)
    runs = [json.loads(line) for line in done.stdout.splitlines()]
    if not runs:
        raise SystemExit(done.returncode)
    return runs, wall_s


def passed(runs: Sequence[Record]) -> Sequence[Record]:
    for run in runs:
        if run["verdict"] != "passed":
            raise SystemExit(f"{run['submission']} is {run['verdict']}: {run['reason']}")
    return runs


def run_parts(parts: Sequence[Callable[[_Given], bool]], given: _Given, usage: str | None) -> int:
    """The parts that the command line names, else all. Each says whether it met its targets."""
    by_name = {part.__name__: part for part in parts}
    if not set(sys.argv[1:]) <= set(by_name):
        raise SystemExit(usage)
    met = [by_name[name](given) for name in sys.argv[1:] or by_name]
    return int(not all(met))


def print_phases(runs: Sequence[Record]) -> None:
    total_s = sum((Counter(run["phases_s"]) for run in runs), Counter[str]())
    print("Phases:", ", ".join(f"{name} {s:.1f} s" for name, s in total_s.most_common()), flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """As Markdown, ready for the docs."""
    for row in (header, ["---"] * len(header), *rows):
        print_row(row)


def print_row(row: Sequence[str]) -> None:
    print(f"| {' | '.join(row)} |", flush=True)
