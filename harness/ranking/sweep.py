"""What the runs of a sweep's variants show: the best, the leaders worth more runs, and what matters."""

import math
import statistics
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from harness.model.device_kind import kind_named
from harness.model.run import Run
from harness.model.task import Shape, Task
from harness.model.verdict import Verdict

# How many of the fastest each round times. Later rounds time only the best's challengers.
_MOST_LEADERS_BY_ROUND = (4, 2, 1)
_MOST_CHALLENGERS = 4
# The rounds that also time the fastest at each shape. Later ones only choose the best overall.
_ROUNDS_BY_SHAPE = 2
# A variant's rough run, and two in full.
_ENOUGH_RUNS = 3
Setting = Mapping[str, str]


@dataclass(eq=False)
class Variant:
    """An entry with one value for each constant, and its runs so far."""

    setting: Setting
    runs: list[Run] = field(default_factory=list)
    passed_for_rank: bool = False  # whether it was also judged as for a rank, and passed

    @property
    def label(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.setting.items())

    @property
    def deciding_run(self) -> Run:
        """Its first run that failed, or else its first."""
        return next((run for run in self.runs if run.verdict is not Verdict.PASSED), self.runs[0])

    @property
    def is_timed(self) -> bool:
        """Whether it passed every run, and has a time."""
        return self.deciding_run.verdict is Verdict.PASSED and bool(self._counted)

    @property
    def is_narrow(self) -> bool:
        return any(run.full_range is False for run in self.runs)

    @property
    def score_us(self) -> float:
        return statistics.median(run.score_us or 0 for run in self._counted)

    @property
    def times_us(self) -> list[float]:
        by_run = [[benchmark.time_us for benchmark in run.benchmarks] for run in self._counted]
        return [statistics.median(times_us) for times_us in zip(*by_run, strict=True)]

    @property
    def _counted(self) -> list[Run]:
        """The runs that give its times. The first is rough, and likely lucky if it led to another."""
        timed = [run for run in self.runs if run.score_us]
        return timed[1:] or timed


@dataclass(frozen=True)
class Effect:
    """How much one constant matters."""

    name: str
    best_us: Mapping[str, float | None]  # the best score with each value; None if no such variant has a time
    untried: Collection[str]  # the values that no judged variant has

    @property
    def share(self) -> float:
        """How much slower the best variant with the worst value is than the best of all."""
        scores_us = [*filter(None, self.best_us.values())]
        return max(scores_us) / min(scores_us) - 1 if scores_us else 0.0


@dataclass(frozen=True)
class Sweep:
    """The variants that were judged, out of a space that may be larger."""

    entry: str
    task: Task
    device: str
    values: Mapping[str, Sequence[str]]  # of each constant that the entry has
    missing: Sequence[str]  # the names that it lacks
    variants: Sequence[Variant]
    written: Setting | None  # the setting that the file has, if that is one of the space's
    strings: Mapping[str, Collection[str]]  # each constant's values that are written in quotes
    interruption: str = ""  # why a run that the sweep needed was not made

    @property
    def space(self) -> int:
        return math.prod(map(len, self.values.values())) if self.values else 0

    @property
    def ranked(self) -> list[Variant]:
        """The variants with a time, from the best. As on a board, those that are narrow come last."""
        return sorted((it for it in self.variants if it.is_timed), key=lambda it: (it.is_narrow, it.score_us))

    @property
    def failed(self) -> list[Variant]:
        return [variant for variant in self.variants if not variant.is_timed]

    @property
    def contenders(self) -> list[Variant]:
        """Those that could win: the narrow ones only if there are no others."""
        ranked = self.ranked
        return [variant for variant in ranked if variant.is_narrow == ranked[0].is_narrow]

    @property
    def best(self) -> Variant | None:
        """The fastest of the variants that were timed again, so that one lucky run wins nothing."""
        contenders = self.contenders
        enough_runs = min(_ENOUGH_RUNS, max((len(variant.runs) for variant in contenders), default=0))
        return next((variant for variant in contenders if len(variant.runs) >= enough_runs), None)

    @property
    def challengers(self) -> list[Variant]:
        """Those that seem clearly faster than the best, but have had too few runs to take its place."""
        best = self.best
        if best is None:
            return []
        margin = 1 + kind_named(best.runs[0].device_kind).enough_interval / 2
        return [variant for variant in self.contenders if variant.score_us * margin < best.score_us]

    @property
    def doubt(self) -> str:
        """Why the best may not be right, or may not be the fastest. Empty if it is both, or there is none."""
        best = self.best
        if best is None or (best.passed_for_rank and self.has_tested_leader):
            return ""
        return self.interruption

    @property
    def has_tested_leader(self) -> bool:
        """Whether the best has been timed again, and no other is clearly faster."""
        best = self.best
        return best is not None and len(best.runs) > 1 and not self.challengers

    @property
    def shapes(self) -> list[Shape]:
        return [benchmark.shape for benchmark in self.best.deciding_run.benchmarks] if self.best else []

    @property
    def best_by_shape(self) -> list[Variant]:
        return _fastest_by_shape([it for it in self.contenders if len(it.runs) > 1] or self.contenders)

    @property
    def gain_by_shape(self) -> float:
        """The share of the best's score that would be saved by taking each shape's own best."""
        if self.best is None:
            return 0.0
        own_us = self.best.times_us
        least_us = [min(own_us[at], it.times_us[at]) for at, it in enumerate(self.best_by_shape)]
        return 1 - self.task.score_us(least_us) / self.task.score_us(own_us)

    @property
    def effects(self) -> list[Effect]:
        """Each constant's effect, from the one that matters most."""
        contenders = self.contenders
        effects = []
        for name, values in self.values.items():
            best_us = {
                value: next((it.score_us for it in contenders if it.setting[name] == value), None)
                for value in values
            }
            untried = {*values} - {variant.setting[name] for variant in self.variants}
            effects.append(Effect(name, best_us, untried))
        return sorted(effects, key=lambda effect: -effect.share)

    def leaders(self, round_number: int) -> list[Variant]:
        """Those that could still be the best, overall or at a shape, and so are timed in this round."""
        contenders = self.contenders
        best = self.best
        if best is None:
            return []
        if round_number > len(_MOST_LEADERS_BY_ROUND):
            return [] if self.has_tested_leader else self.challengers[:_MOST_CHALLENGERS] or [best]
        # Each round makes the times surer, so the margin narrows.
        margin = 1 + 2 * kind_named(contenders[0].runs[0].device_kind).enough_interval / round_number
        fastest = contenders[: _MOST_LEADERS_BY_ROUND[round_number - 1]]
        found = [it for it in fastest if it.score_us <= fastest[0].score_us * margin]
        if round_number <= _ROUNDS_BY_SHAPE:
            found += _fastest_by_shape(contenders)
        is_decided = {*found} == {best} and len(best.runs) >= _ENOUGH_RUNS
        return [] if is_decided else [*dict.fromkeys(found)]


def _fastest_by_shape(variants: Sequence[Variant]) -> list[Variant]:
    by_shape = zip(*(variant.times_us for variant in variants), strict=True)
    return [variants[times_us.index(min(times_us))] for times_us in by_shape]
