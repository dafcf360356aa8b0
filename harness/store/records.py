"""Parsing and validating the lines of `runs.jsonl` and the other files of a store."""

import functools
import json
import re
from typing import Any, TypeVar, cast

from harness.common import clock
from harness.model.run import FORMAT, Run, ShapeOutcome
from harness.store.old_causes import old_cause

_Kind = TypeVar("_Kind")
# Both name files, and a record may come from another machine.
_ID = re.compile("[0-9A-Za-z_-]{1,32}")
_HASH = re.compile("[0-9A-Za-z_-]{1,64}")
_LEAST_US = 0.001
_MOST_US = 1e100
_FORMAT_FIRST = b'{"format": %d,' % FORMAT


def parse_run(line: bytes) -> Run:
    """Parse a record. Raises ValueError, naming what is wrong. Keys of a later release are passed over."""
    if not line.startswith(_FORMAT_FIRST):
        stated = parse(dict, line).get("format")
        if stated != FORMAT:
            raise ValueError(f"its format is {stated!r}; a later kernelrank may read it")
    run = parse(Run, line)
    # The index can hold only text that is valid Unicode.
    indexed = [*run.row, run.device, run.device_kind, run.fingerprint, run.mode, *run.emulated]
    "".join([*indexed, run.ran_at, run.replaces_before, run.libraries]).encode()
    if not (_ID.fullmatch(run.id) and _HASH.fullmatch(run.sha256)):
        raise ValueError("its `id` or its `sha256` is not valid")
    if not 1970 <= clock.read(run.submitted_at).year < 9999:
        raise ValueError("`submitted_at` is out of range")
    if run.score_us is not None and not _has_sound_times(run.score_us, run):
        raise ValueError("it has a score without times above zero")
    if run.reason and not run.cause:
        object.__setattr__(run, "cause", old_cause(run))  # a copy would double the time to read a record
    return run


def _has_sound_times(score_us: float, run: Run) -> bool:
    for benchmark in run.benchmarks:
        if not _LEAST_US <= benchmark.time_us < _MOST_US:
            return False
    return bool(run.benchmarks) and _LEAST_US <= score_us < _MOST_US


def parse_briefly(line: bytes) -> Run:
    """Parse a record for ranking, which may leave its `shapes` empty.

    Those are half of it, and the same in all runs that pass a task, so they are only validated, and once.
    """
    before, _, rest = line.partition(b', "shapes": ')
    outcomes, next_key, after = rest.partition(b', "phases_s": ')
    try:
        if next_key and _can_be_left_out(outcomes):
            return parse_run(before + next_key + after)
    except ValueError:
        pass  # the whole line says best what is wrong
    return parse_run(line)


@functools.lru_cache
def _can_be_left_out(outcomes: bytes) -> bool:
    """Whether ranking can do without these outcomes of shapes. Raises ValueError if they are not valid."""
    parse(tuple[ShapeOutcome, ...], outcomes)
    return b'"precision"' not in outcomes  # by which a summary knows a KernelBench problem


def parse(kind: type[_Kind], text: bytes) -> _Kind:
    """Parse JSON as a dataclass, or a container of them. Raises ValueError, naming the field at fault."""
    parsed: _Kind
    adapter = _adapter(cast(Any, kind))
    try:
        try:
            parsed = adapter.validate_json(text)
        except ValueError:  # also for a lone surrogate, which an entry can put in its error, and json takes
            parsed = adapter.validate_python(json.loads(text))
    except (json.JSONDecodeError, UnicodeError, RecursionError):
        raise ValueError("it is cut short, or is not JSON") from None
    except ValueError as invalid:
        error = invalid.errors()[0]  # type: ignore[attr-defined]
        if not error["loc"]:
            raise ValueError("it is not an object") from None
        problem = "is missing" if error["type"] == "missing" else f"cannot be {error['input']!r:.40}"
        raise ValueError(f"`{error['loc'][-1]}` {problem}") from None
    return parsed


@functools.cache
def _adapter(kind: Any) -> Any:
    import pydantic  # takes a tenth of a second, which a command that reads no record is spared

    return pydantic.TypeAdapter(kind)
