"""The command line's grammar."""

import argparse
import math
import os
import re
from pathlib import Path

from harness import __version__
from harness.compat.targets import B200, Target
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
    _add_identity(run)
    run.add_argument(
        "--mode",
        choices=MODES,
        default="leaderboard",
        help="test only checks; benchmark also times; leaderboard (default) also ranks",
    )
    run.add_argument("--seed", type=int, help="replay the run that had this seed; never ranked")

    _add_judging(run)

    rerank = verb("rerank", "time the leaders again, interleaved", "rerank --task nvfp4_gemv --top 3")
    rerank.add_argument("--task", help="only this task's board (default: all)")
    rerank.add_argument("--top", type=_count, default=5, metavar="N", help="ranks to time again (default: 5)")
    rerank.add_argument("--rounds", type=_count, default=3, metavar="N", help="runs of each (default: 3)")
    _add_judging(rerank)

    check = verb("check", "compile entries' CUDA, with no GPU", "check entry.py --arch sm_100a --ptx ptx")
    check.add_argument("entries", nargs="+", metavar="ENTRY", help="a file, a bare name, a folder or a glob")
    _add_identity(check)
    check.add_argument("--arch", type=_target, default=B200, help=f"the GPU to build for (default: {B200})")
    check.add_argument("--ptx", type=_folder, metavar="DIR", help="save the PTX in this folder")
    _add_building(check)

    cache = verb("cache", "show the size of the build cache", "cache --clear")
    cache.add_argument(
        "--clear", action="store_true", help="remove all builds not in use, and the measured ceilings"
    )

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


def _add_identity(verb: argparse.ArgumentParser) -> None:
    verb.add_argument(
        "--task", help="default: the folder's name, else a #!POPCORN line, else the default task"
    )
    verb.add_argument("--author", help="default: the folder in submissions/<task>/<author>/, else none")


def _add_limit(verb: argparse.ArgumentParser, flag: str, covers: str) -> None:
    verb.add_argument(flag, type=_seconds, metavar="SECONDS", help=f"for {covers} (default: the task's)")


def _add_judging(verb: argparse.ArgumentParser) -> None:
    _add_device(verb)
    _add_limit(verb, "--timeout", "all of an entry's calls")
    verb.add_argument(
        "--jobs", type=_count, metavar="N", help="entries to build side by side (default: one for two cores)"
    )
    _add_building(verb)


def _add_building(verb: argparse.ArgumentParser) -> None:
    _add_limit(verb, "--build-timeout", "its import and its first call at each shape")
    verb.add_argument(
        "--no-emulation",
        action="store_true",
        help="rewrite and emulate nothing that was meant for another GPU",
    )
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


def _target(text: str) -> Target:
    name = f"sm_{text.removeprefix('sm_').replace('.', '')}"
    for target in Target.named_in(name):
        if str(target) == name and target.runs_on(target):
            return target
    raise argparse.ArgumentTypeError(f"{text!r} is not a GPU target such as sm_100a, sm_90a or sm_89")


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above zero")
    return min(seconds, _LONGEST_LIMIT_S)
