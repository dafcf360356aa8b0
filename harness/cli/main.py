"""The entry point: pick the verb, and turn errors into messages and exit codes."""

import atexit
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from harness.cli.arguments import make_parser
from harness.cli.runner.protocol import Exit, is_runner_call
from harness.common.errors import MachineError, UsageError
from harness.common.text import printable


def main(argv: Sequence[str] | None = None, root: Path | None = None) -> int:
    """Run one command, and return its exit code. `root` is eval.py's folder, if that was called."""
    argv = sys.argv[1:] if argv is None else argv
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000)  # the default spends a tenth of a large board's time looking for cycles
    try:
        return _execute(argv, root)
    except Exit as ending:
        return _complain(str(ending), ending.code)
    except UsageError as error:
        return _complain(str(error), 2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again at exit
        return 128 + signal.SIGPIPE
    except (MachineError, OSError) as error:
        return _complain(str(error), 3)
    except KeyboardInterrupt:
        return _complain("interrupted; runs that had finished are recorded", 128 + signal.SIGINT)


def _execute(argv: Sequence[str], root: Path | None) -> int:
    # Imported late, so that each verb loads only what it needs.
    if is_runner_call(argv):
        return int(importlib.import_module("harness.cli.runner.evaluator").evaluate(argv))
    arguments = make_parser().parse_args(argv)
    arguments.root = root
    if arguments.verb == "leaderboard":  # which keeps nearly all that it makes, and then ends
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)  # or Python spends a third of the time on looking for cycles as it exits
    verb = importlib.import_module(f"harness.cli.{arguments.verb}")
    # These need no workspace, and so work beside a broken competition; or they make their own.
    if arguments.verb in ("init", "cache", "submit", "suite"):
        return int(verb.execute(arguments))
    from harness.cli.workspace import Workspace

    with closing(Workspace(arguments)) as workspace:
        return int(verb.execute(workspace, arguments))


def _complain(message: str, code: int) -> int:
    print("kernelrank:", printable(message, keep="\n"), file=sys.stderr)
    return code
