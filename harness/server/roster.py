"""The organiser's export: a line for everyone who was invited."""

from collections.abc import Iterator, Mapping, Sequence

from harness.common import clock
from harness.model.rules import Rules
from harness.model.verdict import Verdict
from harness.ranking.board import Board
from harness.ranking.points import shown_points
from harness.server.accounts import Person
from harness.server.status import why_not_ranked
from harness.service.publisher import Standings
from harness.store.queue import Job
from harness.views.export import text_cell

_OF_A_PERSON = ("name", "team", "email", "status", "reason", "rank", "points")
_OF_A_BOARD = ("rank", "score_us", "entry", "attempts", "last_verdict")
_OF_A_MARK = ("points", "note")


def roster_csv(
    people: Sequence[Person],
    jobs: Mapping[str, Sequence[Job]],
    standings: Standings,
    rules: Rules,
    doubts: str,
) -> bytes:
    """The export. `jobs` are by author, from the newest, and `doubts` say why it is provisional, if it is."""
    import pandas  # takes half a second, which starting a server is spared

    columns = [*_OF_A_PERSON]
    for names in (_OF_A_BOARD, _OF_A_MARK):
        columns += [f"{task} {name}" for task in standings.boards for name in names]
    details = [*dict.fromkeys(heading for person in people for heading in person.details)]
    columns += [f"{heading} (class list)" if heading in columns else heading for heading in details]

    places = {place.author: place for place in standings.overall}
    lines = []
    for person in people:
        place = places.get(person.author)
        own = jobs[person.author]
        notes = {task: _note(person.author, task, own, standings) for task in standings.boards}
        status = _status(person, place is not None, own, rules)
        reasons = _reasons(person, own, rules)
        if status == "not ranked":
            reasons += [
                f"{task}: {note}" for task, note in notes.items() if any(job.task == task for job in own)
            ]
        if not rules.takes_no_rank(person.author):
            reasons += _still_open(person.author, standings)
        reasons.append(doubts and f"provisional: {doubts}")
        line: list[object] = [person.name, person.team, person.email, status]
        line.append("; ".join(dict.fromkeys(filter(None, reasons))))
        line += [place.rank, place.points] if place else [None, 0]
        for board in standings.boards.values():
            line += _cells_of_board(person.author, board, own)
        for task, marks in standings.marks.items():
            mark = marks.get(person.author)
            line += [shown_points(mark.points) if mark else 0, "" if person.is_organiser else notes[task]]
        line += [person.details.get(heading, "") for heading in details]
        lines.append([text_cell(cell) if isinstance(cell, str) else cell for cell in line])
    frame = pandas.DataFrame(lines, columns=[*map(text_cell, columns)], dtype=object)
    text: str = frame.to_csv(index=False, lineterminator="\r\n")
    return text.encode("utf-8-sig")  # without the mark, Excel garbles accents


def _still_open(author: str, standings: Standings) -> Iterator[str]:
    """The tasks whose deadline has passed, and for which this author has more time."""
    now = clock.read(clock.now())
    for task, counting in standings.countings.items():
        usual = counting.deadline_of("")
        closing = counting.rules.closing_of(task, counting.task_version.deadline, author)
        if usual and closing and usual < now < closing:
            yield f"may still submit for {task}, until {clock.label(closing)}"


def _cells_of_board(author: str, board: Board, jobs: Sequence[Job]) -> list[object]:
    row = board.by_author.get(author)
    tried = [job for job in jobs if (job.task, job.mode) == (board.task, "leaderboard")]
    on_board: list[object] = [row.rank, row.score_us, row.submission] if row else [None] * 3
    return [*on_board, sum(job.is_attempt for job in tried), tried[0].outcome if tried else None]


def _note(author: str, task: str, jobs: Sequence[Job], standings: Standings) -> str:
    """Why an author has no rank on a task, or that their points are for a late entry."""
    mark = standings.marks[task].get(author)
    if mark and mark.is_late:
        cost = standings.countings[task].rules.of_task(task).late_percent
        return f"late: {mark.row.submission} took {mark.row.score_us:g} µs, and lost {cost:g}% of its points"
    if mark:
        return ""
    own = [job for job in jobs if job.task == task and job.state != "cancelled"]
    for_a_rank = [job for job in own if job.mode == "leaderboard"]
    if not for_a_rank:
        return "only checked or timed, and never submitted for a rank" if own else "nothing submitted"
    passed = [job for job in for_a_rank if job.verdict == Verdict.PASSED]
    if not passed:
        return f"no entry passed; the last is {for_a_rank[0].outcome}"
    return f"{passed[0].name} passed, but {why_not_ranked(passed[0], standings)}"


def _reasons(person: Person, jobs: Sequence[Job], rules: Rules) -> list[str]:
    reasons = [rules.disqualified.get(person.author, ""), person.banned and f"banned: {person.banned}"]
    for job in jobs:
        if job.disqualified:
            reasons.append(f"{job.name} is disqualified: {job.disqualified}")
        elif not job.person:
            reasons.append(f"{job.name} was {job.verdict} when judged again")
        elif job.error and job.mode == "leaderboard":
            reasons.append(f"{job.name} has no verdict, through no fault of its own")
    return reasons


def _status(person: Person, is_ranked: bool, jobs: Sequence[Job], rules: Rules) -> str:
    if person.is_organiser:
        return "organiser"
    if person.author in rules.disqualified:
        return "disqualified"
    if is_ranked:
        return "ranked"
    return "not ranked" if jobs else "never submitted"
