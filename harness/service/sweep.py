"""Judging an entry with each combination of its constants. No variant is recorded, so none is on a board."""

import dataclasses
import functools
import hashlib
import itertools
import json
import math
import random
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from harness.common import files
from harness.common.errors import GaveUp, UsageError
from harness.common.text import plural, some
from harness.model import retry
from harness.model.job import Options
from harness.model.refusal import Refusal
from harness.model.run import Run
from harness.model.submission import Submission
from harness.model.verdict import Verdict
from harness.ranking.sweep import Setting, Sweep, Variant
from harness.service.backend import Backend
from harness.service.rejudge import in_turns
from harness.store.records import parse_run
from harness.submission.constants import definitions_of, has_value, is_quoted, with_values

MOST_VARIANTS = 10_000
# The rest of a budget is for timing the leaders again.
_SHARE_FOR_FIRST_RUNS = 0.8
# Variants are queued this many at a time, so that few are left waiting at the end of a budget.
_AT_A_TIME = 48
# Called with a variant whose first run has ended, and how many of how many have.
Progress = Callable[[Variant, int, int], None]


class Sweeper:
    """One sweep. Its runs are kept in a file until it has ended, so that it can go on after a stop."""

    def __init__(
        self, backend: Backend, submission: Submission, values: Mapping[str, Sequence[str]], options: Options
    ) -> None:
        self._backend = backend
        self._submission = submission
        self._options = options
        self._definitions = {name: definitions_of(name, submission.source) for name in values}
        self._values = {name: own for name, own in values.items() if self._definitions[name]}
        self._missing = [name for name in values if name not in self._values]
        self._variants: list[Variant] = []
        self._interruption = ""

    def source_of(self, setting: Setting) -> str:
        return with_values(self._submission.source, self._definitions, setting)

    def run(self, budget_s: float | None, progress: Progress) -> Sweep:
        """Judge every variant, or within a budget a random sample of them. Then time the leaders again."""
        space = self._so_far().space
        if space > MOST_VARIANTS and budget_s is None:
            problem = f"that is {space:,} variants, and the limit is {MOST_VARIANTS:,}"
            raise UsageError(f"{problem}; give --budget to sample them")
        if not space:
            return self._so_far()
        self._tell_of_several_definitions()
        started = time.monotonic()
        settings = self._settings(space, is_sampled=budget_s is not None)
        waiting = self._take_up_earlier_runs(settings)
        allowed_s = budget_s or math.inf
        try:
            with closing(self._first_runs(waiting)) as first_runs:
                for variant in first_runs:
                    self._variants.append(variant)
                    progress(variant, len(self._variants), space)
                    if time.monotonic() - started > _SHARE_FOR_FIRST_RUNS * allowed_s:
                        break
            self._time_leaders(started + allowed_s)
            while self._rules_out_best():
                self._time_leaders(started + allowed_s)
        except Refusal as refusal:  # such as a server's hourly limit
            if not self._variants:
                raise
            self._interruption = str(refusal)
            self._backend.listener(f"The sweep was cut short: {refusal}.")
        sweep = self._so_far()
        if len(self._variants) == space and not sweep.doubt:
            self._kept_file.unlink(missing_ok=True)
        return sweep

    def _tell_of_several_definitions(self) -> None:
        for name, definitions in self._definitions.items():
            if len(definitions) > 1:
                places = some([definition.place for definition in definitions])
                self._backend.listener(f"{name} has several definitions, and each is changed: {places}.")

    def _so_far(self) -> Sweep:
        strings = {
            name: {value for value in values if is_quoted(self._definitions[name], value)}
            for name, values in self._values.items()
        }
        return Sweep(
            self._submission.name,
            self._submission.task,
            self._backend.model if self._variants else "",
            self._values,
            self._missing,
            self._variants,
            self._written(),
            strings,
            self._interruption,
        )

    def _written(self) -> Setting | None:
        setting = {
            name: value
            for name, values in self._values.items()
            for value in values
            if has_value(self._definitions[name], value)
        }
        return setting if len(setting) == len(self._values) else None

    def _settings(self, space: int, is_sampled: bool) -> list[Setting]:
        """The order in which to try them. A sample starts with the file's own, and is the same each time."""
        if not is_sampled:
            return [
                dict(zip(self._values, values, strict=True))
                for values in itertools.product(*self._values.values())
            ]
        draw = random.Random(0)
        written = self._written()
        chosen = {tuple(written.values()): None} if written else {}
        while len(chosen) < min(space, MOST_VARIANTS):
            chosen[tuple(draw.choice(values) for values in self._values.values())] = None
        return [dict(zip(self._values, values, strict=True)) for values in chosen]

    @functools.cached_property
    def _kept_file(self) -> Path:
        task = self._submission.task
        values = sorted((name, sorted(own)) for name, own in self._values.items())
        facts = [self._submission.sha256, values, self._backend.model, self._options]
        facts += [task.name, task.shapes, task.tolerance, task.format.shown_code(task)]
        folder = self._backend.reports_folder.with_name("sweeps")
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}.jsonl"

    def _add(self, variant: Variant, run: Run) -> None:
        variant.runs.append(run)
        if not retry.needs_another_run(variant.runs[0]):  # or else it starts afresh after a stop
            files.append_line(self._kept_file, json.dumps(run.to_json()).encode())

    def _take_up_earlier_runs(self, settings: Sequence[Setting]) -> list[Setting]:
        """Returns the settings that have none."""
        earlier: dict[str, list[Run]] = {}
        for line in self._kept_file.read_bytes().splitlines() if self._kept_file.exists() else []:
            with suppress(ValueError):  # a line that the stop cut short
                run = parse_run(line)
                earlier.setdefault(run.submission, []).append(run)
        waiting = []
        for setting in settings:
            name = self._name_of(setting)
            if name in earlier:
                self._variants.append(Variant(setting, earlier[name]))
            else:
                waiting.append(setting)
        if self._variants:
            self._backend.listener(
                f"Going on with this sweep: {plural(len(self._variants), 'variant')} judged already."
            )
        return waiting

    def _first_runs(self, settings: Sequence[Setting]) -> Generator[Variant, None, None]:
        """Check each variant in full, and time it roughly."""
        options = dataclasses.replace(self._options, few_samples=True)
        for start in range(0, len(settings), _AT_A_TIME):
            variants = [Variant(setting) for setting in settings[start : start + _AT_A_TIME]]
            for variant, run in self._judge(variants, options):
                self._add(variant, run)
                yield variant

    def _time_leaders(self, deadline: float) -> None:
        """Each round drops those that are now clearly behind. Past the deadline, only a doubt gets one."""
        options = dataclasses.replace(self._options, skip_tests=True)
        for round_number in itertools.count(1):
            sweep = self._so_far()
            leaders = sweep.leaders(round_number)
            if not leaders or (sweep.has_tested_leader and time.monotonic() > deadline):
                return
            leaders = [variant for variant in leaders if len(variant.runs) <= round_number]
            if not leaders:  # they had this round before a stop, or before an earlier best failed
                continue
            self._backend.listener(
                f"Timing {plural(len(leaders), 'leader')} again, in turns: round {round_number}."
            )
            turns = in_turns(leaders, round_number)[-len(leaders) :]
            is_any_timed = False
            for variant, run in self._judge(turns, options):
                if not retry.needs_another_run(run):  # which would be no fault of the variant's
                    self._add(variant, run)
                    is_any_timed = True
            if not is_any_timed:
                self._interruption = "the leaders could not be timed again, through no fault of theirs"
                return

    def _rules_out_best(self) -> bool:
        """Judge the best as for a rank, which takes in a task's hidden shapes. Returns whether it failed."""
        best = self._so_far().best
        if best is None:
            return False
        self._backend.listener(f"Judging {best.label} as for a rank.")
        ended = [*self._judge([best], dataclasses.replace(self._options, mode="leaderboard"))]
        run = ended[0][1] if ended else None
        if run is None or run.verdict is Verdict.HARNESS_ERROR:
            self._interruption = "it could not be judged as for a rank, through no fault of its own"
        elif run.verdict is Verdict.PASSED:
            best.passed_for_rank = True
        else:
            self._add(best, run)
        return not best.is_timed

    def _judge(self, variants: Sequence[Variant], options: Options) -> Iterator[tuple[Variant, Run]]:
        """Yield each variant with a new run of it."""
        by_name = {self._name_of(variant.setting): variant for variant in variants}
        submissions = [
            dataclasses.replace(self._submission, name=name, source=self.source_of(variant.setting))
            for name, variant in by_name.items()
        ]
        with suppress(GaveUp):  # which has been told of, and leaves those variants without a run
            for run in self._backend.try_out(submissions, options):
                yield by_name[run.submission], run

    def _name_of(self, setting: Setting) -> str:
        """A name of its own gives a variant a build folder of its own, so that several build at once."""
        digest = hashlib.sha256(repr(sorted(setting.items())).encode()).hexdigest()[:12]
        return f"{self._submission.name[:60]}~{digest}"
