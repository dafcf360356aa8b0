"""Results as pandas data frames."""

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pandas

from harness.api.notes import warn
from harness.common.errors import UsageError
from harness.formats.competition import is_competition
from harness.model.job import Devices
from harness.model.run import Run
from harness.service.service import Service
from harness.views.export import COLUMNS, row_json

_Folder = str | os.PathLike[str]


def load_runs(out: _Folder = ".") -> pandas.DataFrame:
    """Every run that is recorded in a folder, one a row, in the order of recording."""
    with _service_of(out, None) as service:
        service.note_problems()
        records = [json.loads(json.dumps(run.to_json())) for run in service.store.index.runs()]
    frame = pandas.DataFrame(records, columns=["format", *Run.__dataclass_fields__])
    numbers = ["score_us", "speedup", "reference_us", "original_speedup", "own_share", "min_own_share"]
    return _with_times(frame.astype(dict.fromkeys(numbers, float)), "submitted_at", "ran_at")


def load_board(out: _Folder = ".", *, competition: _Folder | None = None) -> pandas.DataFrame:
    """The rows of every board of a folder, with the columns of leaderboard.csv.

    `competition` is the folder of its tasks, if that is neither `out` nor the current folder.
    """
    with _service_of(out, competition) as service:
        service.note_problems()
        service.note_boards_left_out()
        rows = [row_json(board, row) for board in service.opened_boards() for row in board.rows]
    numbers = ["score_us", "speedup", "gb_s", "tflop_s", "light_share"]
    frame = pandas.DataFrame(rows, columns=[*COLUMNS])
    return _with_times(frame.astype(dict.fromkeys(numbers, float)), "submitted_at")


@contextmanager
def _service_of(out: _Folder, competition: _Folder | None) -> Iterator[Service]:
    for name, given in {"out": out, "competition": competition or "."}.items():
        if not isinstance(given, str | os.PathLike):
            raise UsageError(f"`{name}` must be a folder's path, not {given!r:.60}")
    folder = Path(out).expanduser().absolute()
    if (folder / "runs.jsonl").is_file() and folder.name == "results":
        folder = folder.parent
    if not (folder / "results").is_dir():
        raise UsageError(f"{folder} has no results/; give the folder that --out named")
    if competition is None:
        home = folder if is_competition(folder) else Path.cwd()
    else:
        home = Path(competition).expanduser().absolute()
        if not is_competition(home):
            raise UsageError(f"{home} is not a competition: it needs task.py, reference.py and tasks/")
    service, _ = Service.open(home, folder, None, None, Devices(), warn)
    with closing(service):
        yield service


def _with_times(frame: pandas.DataFrame, *columns: str) -> pandas.DataFrame:
    return frame.assign(
        **{name: pandas.to_datetime(frame[name], format="ISO8601", utc=True) for name in columns}
    )
