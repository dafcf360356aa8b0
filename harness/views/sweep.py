"""A sweep in the terminal, and as JSON."""

import math
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.table import Table

from harness.common.text import plural
from harness.model.run import NARROW_TEXT
from harness.model.shape import read_value
from harness.model.task import shape_label
from harness.model.verdict import Verdict
from harness.ranking.sweep import Effect, Setting, Sweep, Variant
from harness.views.result import standing_of
from harness.views.terminal import figure, make_table, plain, print_section, reason_line, verdict_text

_MOST_ROWS = 12
NO_SUCH_CONSTANT = "the entry has no top-level constant of this name, so it was not varied"


def why_no_time(variant: Variant) -> str:
    run = variant.deciding_run
    return standing_of(run, None) if run.verdict is Verdict.PASSED else reason_line(run)


def conclusions(sweep: Sweep) -> Iterator[str]:
    """What to do with the result, in sentences."""
    best = sweep.best
    if best is None:
        yield (
            "No variant passed with a time, so there is no best." if sweep.variants else "Nothing was judged."
        )
        return
    yield f"{'Best so far' if sweep.doubt else 'Best'}: {best.label}, at {figure(best.score_us)} µs."
    if sweep.doubt:
        yield f"That is not confirmed: {sweep.doubt}. The same command goes on."
    if best.is_narrow:
        yield f"Like every variant, {NARROW_TEXT}."
    written = next((variant for variant in sweep.ranked if variant.setting == sweep.written), None)
    if written is best:
        yield "The file has that setting already."
    elif written:
        ratio = written.score_us / best.score_us
        yield f"The file's own setting takes {figure(written.score_us)} µs, which is {ratio:.2f} times that."
    if len(sweep.shapes) > 1:
        yield f"Choosing by shape would save {sweep.gain_by_shape:.1%} more."
    if len(sweep.variants) < sweep.space:
        judged = f"{len(sweep.variants):,} of {sweep.space:,}"
        yield f"Only {judged} variants were judged. The same command goes on with more."


def show_sweep(console: Console, sweep: Sweep) -> None:
    if sweep.ranked:
        title = f"{sweep.entry} for {sweep.task.name} on {sweep.device}"
        print_section(console, f"{title}: {plural(len(sweep.variants), 'variant')}", _variants(sweep))
        if len(sweep.shapes) > 1:
            print_section(console, "The best at each shape", _by_shape(sweep))
        print_section(console, "What matters: the best score with each value, in µs", _effects(sweep))
    if sweep.failed or sweep.missing:
        print_section(console, "With no time", _failures(sweep))
    console.print(plain("\n" + "\n".join(conclusions(sweep)), "bold"))


def _variants(sweep: Sweep) -> Table:
    shapes = [f">S{number}" for number, _ in enumerate(sweep.shapes, 1)] if len(sweep.shapes) > 1 else []
    table = make_table("Setting", ">Score µs", *shapes, ">Runs", "")
    best = sweep.best
    for variant in sweep.ranked[:_MOST_ROWS]:
        times = map(figure, variant.times_us if shapes else ())
        table.add_row(
            plain(variant.label),
            figure(variant.score_us),
            *times,
            str(len(variant.runs)),
            remark_on(variant, best, sweep.written),
        )
    if len(sweep.ranked) > _MOST_ROWS:
        table.caption = f"{len(sweep.ranked) - _MOST_ROWS:,} slower ones are in --json and --page"
        table.caption_justify = "left"
    return table


def remark_on(variant: Variant, best: Variant | None, written: Setting | None) -> str:
    remarks = {
        "best": variant is best,
        "as written": variant.setting == written,
        "wrong on the full range": variant.is_narrow,
    }
    return ", ".join(text for text, holds in remarks.items() if holds)


def _by_shape(sweep: Sweep) -> Table:
    table = make_table("", "Shape", "Setting", ">µs")
    for at, (shape, variant) in enumerate(zip(sweep.shapes, sweep.best_by_shape, strict=True)):
        table.add_row(
            f"S{at + 1}", plain(shape_label(shape)), plain(variant.label), figure(variant.times_us[at])
        )
    return table


def _effects(sweep: Sweep) -> Table:
    table = make_table("Constant", ">Worst value costs", "Values")
    for effect in sweep.effects:
        values = [f"{value}: {_best_with(value, effect)}" for value in effect.best_us]
        table.add_row(plain(effect.name), f"{effect.share:.1%}", plain("   ".join(values)))
    return table


def _best_with(value: str, effect: Effect) -> str:
    score_us = effect.best_us[value]
    if score_us:
        return figure(score_us)
    return "not tried" if value in effect.untried else "failed"


def _failures(sweep: Sweep) -> Table:
    """Variants that failed alike share a row."""
    table = make_table("Setting", "Verdict", "Why")
    for name in sweep.missing:
        table.add_row(plain(name), plain("not found", "bold red"), NO_SUCH_CONSTANT)
    alike: dict[tuple[Verdict, str], list[str]] = {}
    for variant in sweep.failed:
        alike.setdefault((variant.deciding_run.verdict, why_no_time(variant)), []).append(variant.label)
    for (verdict, why), labels in alike.items():
        more = [f"and {len(labels) - _MOST_ROWS:,} more"] if len(labels) > _MOST_ROWS else []
        table.add_row(plain("\n".join([*labels[:_MOST_ROWS], *more])), verdict_text(verdict), plain(why))
    return table


def sweep_json(sweep: Sweep) -> Iterator[dict[str, Any]]:
    """A line for each variant, from the best, and last one for the sweep."""
    for variant in (*sweep.ranked, *sweep.failed):
        run = variant.deciding_run
        yield {
            "setting": _typed(variant.setting, sweep),
            "verdict": run.verdict.value,
            "cause": run.cause,
            "reason": "" if variant.is_timed else run.reason_without_hints or why_no_time(variant),
            "score_us": round(variant.score_us, 3) if variant.is_timed else None,
            "times_us": [round(time_us, 3) for time_us in variant.times_us] if variant.is_timed else [],
            "full_range": False if variant.is_narrow else run.full_range,
            "runs": len(variant.runs),
        }
    best = sweep.best
    by_shape = zip(sweep.shapes, sweep.best_by_shape, strict=True)
    yield {
        "entry": sweep.entry,
        "task": sweep.task.name,
        "device": sweep.device,
        "best": best and _typed(best.setting, sweep),
        "confirmed": best is not None and not sweep.doubt,
        "score_us": best and round(best.score_us, 3),
        "shapes": [
            {
                "shape": shape,
                "best": _typed(variant.setting, sweep),
                "time_us": round(variant.times_us[at], 3),
            }
            for at, (shape, variant) in enumerate(by_shape)
        ],
        "gain_by_shape": round(sweep.gain_by_shape, 4),
        "effects": {effect.name: round(effect.share, 4) for effect in sweep.effects},
        "missing": sweep.missing,
        "judged": len(sweep.variants),
        "space": sweep.space,
    }


def _typed(setting: Setting, sweep: Sweep) -> dict[str, Any]:
    """A setting's values as the entry got them, as far as JSON has such values."""
    return {
        name: text if text in sweep.strings[name] else _json_value(text) for name, text in setting.items()
    }


def _json_value(text: str) -> Any:
    value = None if text == "None" else read_value(text)
    return text if isinstance(value, float) and not math.isfinite(value) else value
