"""`python eval.py MODE CASES_FILE`, as GPU MODE's runner calls it."""

from collections.abc import Sequence
from pathlib import Path

from harness.launch.forkserver import ForkServer
from harness.runner.protocol import MODES, WRONG_CALL, Exit, Results, read_cases


def execute(argv: Sequence[str]) -> int:
    results = Results()
    if len(argv) != 2:
        raise Exit(WRONG_CALL, f"with POPCORN_FD set, the call is `eval.py {'|'.join(MODES)} CASES_FILE`")
    cases = read_cases(Path(argv[1]))
    with ForkServer() as server:
        from harness.runner.evaluator import serve  # imports torch, while the fork server does the same

        return serve(argv[0], cases, Path(argv[1]), results, server)
