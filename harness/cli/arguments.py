"""The command line's grammar."""

import argparse
import math
import os
import re
from pathlib import Path

from harness import __version__
from harness.judge.options import MODES

# select() refuses a wait much longer than this, and a year is as good as none.
_LONGEST_LIMIT_S = 365 * 86400


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kernelrank", description="Judge, time and rank GPU kernels.")
    parser.add_argument("--version", action="version", version=f"kernelrank {__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")

    def verb(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        sub = verbs.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=f"example: kernelrank {example}",
            allow_abbrev=False,
        )
        sub.add_argument(
            "--out",
            type=_folder,
            metavar="DIR",
            help="where leaderboard.csv and results/ live (default: the competition's folder, else this one)",
        )
        sub.add_argument("--json", action="store_true", help="print one JSON object a line and nothing else")
        return sub

    run = verb("run", "judge entries, record them and show their ranks", "run entry.py --task nvfp4_gemm")
    run.add_argument(
        "entries",
        nargs="*",
        metavar="ENTRY",
        help="a file, a bare name, a folder or a glob (default: what is new or changed under submissions/)",
    )
    run.add_argument(
        "--task", help="default: the folder's name, else a #!POPCORN line, else the default task"
    )
    run.add_argument(
        "--mode",
        choices=MODES,
        default="leaderboard",
        help="test only checks; benchmark also times; leaderboard (default) also ranks",
    )
    run.add_argument("--author", help="default: the folder in submissions/<task>/<author>/, else none")
    run.add_argument("--seed", type=int, help="replay the run that had this seed; never ranked")

    _add_judging(run)

    rerank = verb("rerank", "time the leaders again, interleaved", "rerank --task nvfp4_gemv --top 3")
    rerank.add_argument("--task", help="only this task's board (default: all)")
    rerank.add_argument("--top", type=_count, default=5, metavar="N", help="ranks to time again (default: 5)")
    rerank.add_argument("--rounds", type=_count, default=3, metavar="N", help="runs of each (default: 3)")
    _add_judging(rerank)

    doctor = verb("doctor", "check this machine, the timer and the tasks", "doctor --device cuda:1")
    doctor.add_argument("--task", help="validate only this task (default: all)")
    _add_device(doctor)

    board = verb("leaderboard", "show the boards", "leaderboard --task nvfp4_gemv")
    board.add_argument("--task", help="only this task's boards (default: all)")

    init = verb("init", "copy the bundled competition into a folder, to edit", "init my-competition")
    init.add_argument("folder", type=_folder, metavar="DIR")
    return parser


def _add_device(verb: argparse.ArgumentParser) -> None:
    verb.add_argument("--device", type=_device, default="auto", help="auto (default), cpu, cuda or cuda:N")


def _add_judging(verb: argparse.ArgumentParser) -> None:
    _add_device(verb)
    for flag, covers in (
        ("--timeout", "all of an entry's calls"),
        ("--build-timeout", "its import and its first call at each shape"),
    ):
        verb.add_argument(flag, type=_seconds, metavar="SECONDS", help=f"for {covers} (default: the task's)")
    sandbox = verb.add_mutually_exclusive_group()
    sandbox.add_argument("--require-sandbox", action="store_true", help="refuse to run if a layer is missing")
    sandbox.add_argument(
        "--no-sandbox", action="store_true", help="do not confine entries; only for your own"
    )


def _folder(text: str) -> Path:
    return Path(os.path.expanduser(text))


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def _device(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not auto, cpu, cuda or cuda:N")
    return text


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above zero")
    return min(seconds, _LONGEST_LIMIT_S)
