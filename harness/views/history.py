"""An entry's versions in the terminal."""

from collections.abc import Sequence

from rich.console import Console

from harness.model.run import Run
from harness.ranking.standing import Standing
from harness.views.terminal import entry_name, figure, make_table, plain, verdict_text


def show_history(console: Console, run: Run, history: Sequence[Standing]) -> None:
    for device in dict.fromkeys(standing.device for standing in history):
        console.print(plain(f"{entry_name(run)}, for {run.task} on {device}", "bold"))
        table = make_table(
            ">@", "Submitted, UTC", "Verdict", ">Score µs", ">Change", ">Runs", "Last run", "Board"
        )
        before_us = None
        on_device = [standing for standing in history if standing.device == device]
        for standing in on_device:
            score_us = None if standing.stale else standing.score_us
            table.add_row(
                str(standing.version),
                plain(standing.submitted_at[:16].replace("T", " ")),
                verdict_text(standing.verdict),
                figure(standing.score_us) if standing.score_us else "-",
                f"{score_us / before_us - 1:+.1%}" if score_us and before_us else "",
                str(len(standing.run_ids)),
                plain(standing.run_ids[-1][-8:]),
                plain(_board_status(standing), "bold" if standing.rank else "dim"),
            )
            before_us = score_us or before_us
        console.print(table)
        console.print()
    example = f"{entry_name(run)}@{history[-1].version}"
    console.print(plain(f"show, compare, profile and withdraw take a version, as in {example}", "dim"))


def _board_status(standing: Standing) -> str:
    if standing.rank:
        return f"rank {standing.rank}"
    if standing.withdrawn:
        return "withdrawn"
    if standing.stale:
        return "stale"
    if standing.late:
        return "late"
    return ""
