"""What the runner hands over, and the lines that it reads back."""

import ast
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.common.text import printable
from harness.model.shape import read_value
from harness.model.task import Shape

MODES = ("test", "benchmark", "leaderboard", "profile")
# The exit codes that the runner knows.
WRONG_CALL = 2
NO_DESCRIPTOR = 111
CHECK_FAILED = 112
BAD_CASE = 113

_PAIR = re.compile(r"\s*([^\W\d]\w*)\s*:\s*(\S.*?)\s*")
_WORDS = re.compile(r"[\w.+-]+|\[[\w.+\-,\s]*\]|\([\w.+\-,\s]*\)")


class Exit(Exception):
    """Ends the command with one of the runner's exit codes."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class RunnerCase:
    """One line of the cases file."""

    spec: str  # its line
    shape: Shape  # without the seed, which must reach no entry and no message
    seeds: list[int]  # its own, and before it that combined with the secret one


def is_runner_call(argv: Sequence[str]) -> bool:
    """Whether these are the runner's arguments. `leaderboard` and `profile` are verbs of ours too."""
    if not argv or argv[0] not in MODES or any(argument.startswith("-") for argument in argv):
        return False
    if "POPCORN_FD" in os.environ or argv[0] in ("test", "benchmark"):
        return True
    return argv[0] == "leaderboard" and len(argv) == 2 and os.path.isfile(argv[1])


class Results:
    """Writes `key: value` lines to the descriptor that the runner reads."""

    def __init__(self) -> None:
        try:
            self._descriptor = int(os.environ["POPCORN_FD"])
            os.set_inheritable(self._descriptor, False)
        except (KeyError, ValueError, OSError, OverflowError):
            ours = "To judge an entry yourself, use `kernelrank run`"
            raise Exit(NO_DESCRIPTOR, f"POPCORN_FD names no open file descriptor. {ours}") from None

    def say(self, key: str, value: object) -> None:
        """Write one line, whatever the value holds, so that an entry's error cannot add a result."""
        with open(self._descriptor, "wb", closefd=False) as file:
            file.write(f"{key}: {printable(str(value))}\n".encode())


def read_cases(path: Path) -> list[RunnerCase]:
    """Parse the cases file, and combine each seed with the secret one."""
    secret_text = os.environ.pop("POPCORN_SEED", "")
    try:
        secret = int(secret_text) if secret_text else None
    except ValueError:
        raise Exit(WRONG_CALL, "POPCORN_SEED is not a whole number") from None
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise Exit(BAD_CASE, f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
    cases = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            cases.append(_case(line.strip(), secret))
        except ValueError as error:
            raise Exit(BAD_CASE, f"{path}, line {number}: {error}; write it as `m: 128; seed: 1`") from None
    if not cases:
        raise Exit(BAD_CASE, f"{path} holds no case")
    return cases


def _case(line: str, secret: int | None) -> RunnerCase:
    shape = {}
    for part in line.removesuffix(";").split(";"):
        pair = _PAIR.fullmatch(part)
        if not pair:
            raise ValueError(f"{part.strip()!r} is not a name and a value")
        shape[pair[1]] = _value(pair[2])
    seed = shape.pop("seed", None)
    if not isinstance(seed, int | None):
        raise ValueError("the seed is not a whole number")
    if seed is None:
        return RunnerCase(line, shape, [])
    if secret is None:
        return RunnerCase(line, shape, [seed])
    combined = seed + (seed + secret) * (seed + secret + 1) // 2
    return RunnerCase(line, shape, [combined, seed])


def _value(text: str) -> object:
    if text[0] in "[(":
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            items = ast.literal_eval(text)
            if isinstance(items, list | tuple):
                return json.loads(json.dumps(items))
    if not _WORDS.fullmatch(text):
        raise ValueError(f"{text!r} is not a number, a word or a list")
    return read_value(text)
