"""A server on loopback: in this process with a stand-in for the judge, or as the real command."""

import csv
import functools
import io
import json
import subprocess
import threading
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import timedelta

import httpx

from benchmarks.stand_in import StandIn
from harness.cli.main import main
from harness.executors.build_host import nowhere
from harness.executors.builds_ahead import Builder
from harness.executors.executor import Executor
from harness.model.job import Devices, Options
from harness.server.accounts import Invitation
from harness.server.serving import serving
from harness.server.site import Site, now
from harness.service.service import Service
from tests.support import ROOT, installed, wait_for

GEMV = "nvfp4_gemv"
PEOPLE = [
    Invitation("olga", is_organiser=True),
    *map(Invitation, ("ann", "bob")),
    *(Invitation(name, "red") for name in ("cy", "di")),
]


class Judge(StandIn):
    def __init__(self, service):
        super().__init__(service.competition, 0.001)
        self.service = service
        self.model = service.given_model or self.model
        self.kind = service.given_kind

    def call(self, method, arguments, *others):
        answer = super().call(method, arguments, *others)
        if method != "judge":
            return answer
        run, attachments = answer
        return self.service.after_judging(run) or run, attachments


class StandInService(Service):
    device_count = 1
    given_model = None
    given_kind = "cuda"
    after_judging = staticmethod(lambda run: None)  # may wait, raise, or give another run

    @functools.cached_property
    def executor(self):
        places = {f"card {number}": lambda: Judge(self) for number in range(self.device_count)}
        return Executor(places.copy, None, self.listener, Builder(nowhere))


class Visitors:
    """Requests are made as someone, by name; None is a stranger."""

    def __init__(self, server, service, http, notes):
        self.server, self.service, self.http, self.notes = server, service, http, notes
        self.url, self.tokens = str(http.base_url), {}
        self.invite(*PEOPLE)

    def invite(self, *invitations):
        self.server.accounts.invite(invitations)
        self.tokens |= {
            it.name: token for it, token in self.server.accounts.invite(invitations, replace=True)
        }

    def request(self, who, method, path, headers=(), **options):
        own = {"Authorization": f"Bearer {self.tokens[who]}"} if who else {}
        return self.http.request(method, path, headers=own | dict(headers), **options)

    def get(self, who, path, **options):
        return self.request(who, "GET", path, **options)

    def upload(self, who, source, name="entry.py", **fields):
        return self.request(who, "POST", "/api/entries", files={"file": (name, source)}, data=fields)

    def submit(self, who, source, name="entry.py", **fields):
        answer = self.upload(who, source, name, **fields)
        assert answer.status_code == 202, answer.text
        return answer.json()["id"]

    def result(self, who, id):
        def ended():
            entry = self.get(who, f"/api/entries/{id}").json()
            return entry if entry["standing"] is not None or entry["state"] == "failed" else None

        return wait_for(ended)

    def judged(self, who, source, name="entry.py", **fields):
        return self.result(who, self.submit(who, source, name, **fields))

    def organise(self, form, **fields):
        answer = self.request("olga", "POST", f"/organiser/{form}", data=fields)
        assert answer.status_code == 303, answer.text

    def board(self, who=None, task=GEMV):
        self.server.publisher.refresh()
        return [(it["author"], it["score_us"]) for it in self.get(who, f"/api/boards/{task}").json()["rows"]]

    def exported(self, **query):
        answer = self.get("olga", "/api/export.csv", params=query)
        assert answer.status_code == 200, answer.text
        return {row["name"]: row for row in csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig")))}

    def settle(self):
        """Wait until every upload has a verdict that counts."""
        wait_for(lambda: not any(self.server.finals.doubts()))

    def records(self):
        *whole_lines, _ = self.server.store.runs_file.read_bytes().split(b"\n")  # one may be half written
        return [*map(json.loads, whole_lines)]


class Killed(BaseException):
    """Ends the thread that judges, with none of its tidying up."""


def _until_killed(work):
    with suppress(Killed):
        work()


def local(folder, *arguments, home=ROOT):
    """A command beside the server, in this process. Gives its exit code and what it printed."""
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
        code = main([*map(str, arguments), f"--out={folder}"], home)
    return code, printed.getvalue()


def csv_rows(folder):
    return [*csv.DictReader(io.StringIO((folder / "leaderboard.csv").read_text()))]


@contextmanager
def running_site(folder, home=ROOT, kind=StandInService, devices=1, after_judging=None):
    notes = []
    service, _ = kind.open(home, folder, None, None, Devices(), notes.append)
    service.device_count = devices
    service.after_judging = after_judging or service.after_judging
    server = Site(service, Options())
    with closing(service), server.open(), serving(server, "127.0.0.1", 0) as url:
        judging = threading.Thread(target=_until_killed, args=[server.drainer.run])
        judging.start()
        try:
            wait_for(lambda: server.drainer.devices or server.drainer.problem or not judging.is_alive())
            with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=120) as http:
                yield Visitors(server, service, http, notes)
        finally:
            server.drainer.stop()
            judging.join()


@contextmanager
def real_server(folder, *flags, strict=False, under=()):
    """`kernelrank serve` in `folder`. Gives its process and its address."""
    partial = [] if strict else ["--partial-sandbox"]
    command, options = installed(folder, "serve", "--port=0", "--json", *partial, *flags)
    with subprocess.Popen([*under, *command], stdout=subprocess.PIPE, **options) as process:
        try:
            yield process, json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()


def followed(client, sent):
    return wait_for(lambda: (it := client.get(f"entries/{sent['id']}"))["standing"] is not None and it, 900)


def in_hours(hours):
    return (now() + timedelta(hours=hours)).isoformat()


def assert_refused(answer, code, phrase):
    assert (answer.status_code, phrase in answer.json()["detail"]) == (code, True), answer.text
