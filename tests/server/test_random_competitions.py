"""Competitions made at random. After each step, every view must agree with a simple model of the rules."""

import dataclasses
import hashlib
import json
import random
import re
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest

import harness
from harness.common import clock
from harness.common.errors import JudgeLost
from harness.model.verdict import Verdict
from tests.problems import task_code, write_task
from tests.server.site import Killed, csv_rows, in_hours, local, running_site

AUTHORS = {"ann": "ann", "bob": "bob", "cy": "red", "di": "red", "olga": "olga"}
STEPS = 30


@dataclass
class Upload:
    id: int
    author: str
    source: str
    at: str


@dataclass
class Model:
    """The rules, written as plainly as can be. Times are text, which sorts as they do."""

    uploads: list = field(default_factory=list)
    deadline: str = ""
    freeze: str = ""
    extensions: dict = field(default_factory=dict)
    disqualified: set = field(default_factory=set)  # authors, and pairs of an author and a source
    revision: int = 0  # of the task

    def verdict(self, source):
        is_wrong = "wrong" in source or ("fragile" in source and self.revision % 2)
        return "wrong" if is_wrong else "passed"

    def is_on_time(self, author, at):
        return not self.deadline or at <= max(self.deadline, self.extensions.get(author, ""))

    def takes(self, author, source):
        is_barred = {author, (author, source)} & self.disqualified
        return not is_barred and (author == "olga" or self.is_on_time(author, clock.now()))

    def board(self, is_public):
        best = {}
        for it in self.uploads:
            is_hidden = is_public and self.freeze and it.at > self.freeze
            is_barred = it.author == "olga" or {it.author, (it.author, it.source)} & self.disqualified
            counts = self.verdict(it.source) == "passed" and self.is_on_time(it.author, it.at)
            if counts and not (is_hidden or is_barred):
                best[it.author] = min(float(it.source.split()[2]), best.get(it.author, 1e9))
        return sorted(best.items(), key=lambda row: row[1])


def replaces(later, run):
    is_same_version = (later["author"], later["sha256"]) == (run["author"], run["sha256"])
    return is_same_version and run["ran_at"] < later["replaces_before"]


class Competition:
    """Takes the same steps on a server and on the model."""

    def __init__(self, folder, seed):
        self.folder = folder
        self.random = random.Random(seed)
        self.model = Model()
        self.misfortunes = []
        self.sources = {}  # by hash
        self.serving = ExitStack()
        # No two are near enough to tie.
        self.scores = self.random.sample([round(1.1**power, 3) for power in range(10, 110)], 100)
        self.start()

    def start(self):
        self.serving.close()
        self.home = write_task(self.folder, task_code("rand(n)", f"data + {self.model.revision}"))
        self.site = self.serving.enter_context(running_site(self.folder, self.home, after_judging=self.judge))

    def judge(self, run):
        misfortune = self.misfortunes.pop() if self.misfortunes else None
        if misfortune == "lost":
            raise JudgeLost("it died")
        if misfortune == "error":
            return dataclasses.replace(run, verdict=Verdict.HARNESS_ERROR, reason="oops", score_us=None)
        if self.model.verdict(self.sources[run.sha256]) == "wrong":
            return dataclasses.replace(run, verdict=Verdict.WRONG, reason="no", score_us=None)
        return dataclasses.replace(run, disturbed="shared", score_us=0.5) if misfortune else run

    def upload(self):
        who = self.random.choice([*AUTHORS])
        author = AUTHORS[who]
        earlier = [it.source for it in self.model.uploads if it.author == author]
        kind = self.random.choice(["", "", "", "fragile", "wrong"])
        source = f"# passed {self.scores.pop()} {kind}\n"
        if earlier and self.random.random() < 0.2:
            source = self.random.choice(earlier)
        self.sources[hashlib.sha256(source.encode()).hexdigest()] = source
        is_taken = self.model.takes(author, source)
        answer = self.site.upload(who, source, self.random.choice(["a.py", "b.py"]))
        assert (answer.status_code == 202) == is_taken, answer.text
        if is_taken:
            self.model.uploads.append(
                Upload(answer.json()["id"], author, source, answer.json()["submitted_at"])
            )
        return is_taken

    def some_time(self):
        return self.random.choice([clock.now(), *(it.at for it in self.model.uploads[-3:])])

    def move_deadline(self):
        self.model.deadline = self.random.choice([self.some_time(), in_hours(1), ""])
        self.site.organise("rules", deadline=self.model.deadline)

    def move_freeze(self):
        self.model.freeze = self.random.choice([self.some_time(), self.some_time(), ""])
        self.site.organise("rules", freeze=self.model.freeze)

    def extend(self):
        author = self.random.choice(["ann", "bob", "red"])
        until = self.random.choice([self.some_time(), in_hours(2)])
        if self.model.deadline and until > self.model.deadline:
            self.model.extensions[author] = until
            self.site.organise("people", name=author, action="extend", until=until)
        else:
            self.model.extensions.pop(author, None)
            self.site.organise("people", name=author, action="unextend")

    def disqualify(self):
        upload = self.random.choice([None, *self.model.uploads[-2:]])
        subject = (upload.author, upload.source) if upload else self.random.choice(["ann", "bob", "red"])
        action = "reinstate" if subject in self.model.disqualified else "disqualify"
        self.model.disqualified ^= {subject}
        if upload:
            self.site.organise("entry", id=upload.id, action=action, reason="x")
        else:
            self.site.organise("people", name=subject, action=action, reason="x")

    def judge_again(self):
        self.site.organise("queue", action="rejudge", task="t")

    def change_task(self):
        self.serving.close()
        self.model.revision += 1
        self.start()

    def have_bad_luck(self):
        self.misfortunes = self.random.choices(["lost", "error", "disturbed"], k=self.random.randint(1, 5))
        self.random.choice([self.upload, self.judge_again])()

    def kill(self):
        """Kill the server just before it records an upload's run, or just after."""
        was_killed = threading.Event()

        def die(*_):
            was_killed.set()
            raise Killed

        setattr(self.site.service, self.random.choice(["add", "end_job"]), die)
        if self.upload():
            assert was_killed.wait(60)
        self.start()

    def step(self):
        steps = [self.move_deadline, self.move_freeze, self.extend, self.disqualify, self.judge_again]
        steps += [self.change_task, self.have_bad_luck, self.kill, *[self.upload] * 7]
        self.random.choice(steps)()
        self.site.settle()
        self.misfortunes.clear()

    def check_views(self):
        public = self.model.board(is_public=True)
        live = self.model.board(is_public=False)
        assert (self.site.board(task="t"), self.site.board("olga", "t")) == (public, live)
        overall = self.site.get(None, "/api/overall").json()
        assert [place["author"] for place in overall] == [author for author, _ in public]

        printed = local(self.folder, "leaderboard", "--json", home=self.home)[1].splitlines()
        rows = [json.loads(line) for line in printed if line.startswith("{")]
        frame = harness.load_board(self.folder)
        for view in (rows, csv_rows(self.folder), frame.to_dict("records")):
            assert [(row["author"], float(row["score_us"])) for row in view] == public
        local(self.folder, "report", home=self.home)
        page = (self.folder / "report.html").read_text()
        assert re.findall(r'scope="row" class="name"><bdi>(\w+)/', page) == [author for author, _ in public]

        exported = self.site.exported()
        for who, author in AUTHORS.items():
            score_us = dict(live).get(author)
            points = 100 * live[0][1] / score_us if score_us else 0
            assert float(exported[who]["points"]) == pytest.approx(points, abs=0.051)
            assert exported[who]["t score_us"] == str(score_us or "")

    def check_verdicts(self):
        """Each upload that could count has one run that does, and that has the model's verdict."""
        records = self.site.records()
        assert len({run["id"] for run in records}) == len(records)
        fingerprint = self.site.server.competition.task_versions["t"].fingerprints["cuda"]
        replaced = {run["id"] for run in records for later in records if replaces(later, run)}
        standing = [run for run in records if run["fingerprint"] == fingerprint and run["id"] not in replaced]
        for it in self.model.uploads:
            if it.author == "olga" or {it.author, (it.author, it.source)} & self.model.disqualified:
                continue
            own = [run for run in standing if run["submitted_at"] == it.at and not run["disturbed"]]
            [run] = [run for run in own if run["verdict"] != "harness-error"]
            shown = self.site.get("olga", f"/api/entries/{it.id}").json()
            assert (shown["run"]["id"], shown["verdict"]) == (run["id"], self.model.verdict(it.source))


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 30))]
)
def test_every_view_agrees_with_the_model(tmp_path, eager, seed):
    competition = Competition(tmp_path, seed)
    with competition.serving:
        for _ in range(STEPS):
            competition.step()
            competition.check_views()
            competition.check_verdicts()
    assert competition.model.uploads
