"""A server builds what waits, with stand-ins for the judge and the builds."""

import functools
import threading
from collections import defaultdict
from types import SimpleNamespace

import pytest

from harness.common.errors import NeedsQuietHost
from harness.executors import build_host
from harness.executors.builds_ahead import Builder
from harness.executors.executor import Executor
from harness.launch.compile_only import BuildTarget
from tests.server.site import Judge, StandInService, running_site
from tests.support import wait_for


class Host:
    """Sixteen cores. A build ends only once `may_end` has its entry's name set."""

    def __init__(self):
        self.may_end = defaultdict(threading.Event)
        self.built, self.judged = [], []
        self.needs_quiet = ""
        self.builder = None

    def build(self, launcher, submission, *_):
        self.built.append(submission.name)
        assert self.may_end[submission.name].wait(60)
        return SimpleNamespace(import_has_failed=False)

    def service(host):
        class Watched(Judge):
            def call(self, method, arguments, *others):
                if method != "judge":
                    return BuildTarget(None)
                name, is_busy = arguments[0].name, arguments[1].host_is_busy
                assert is_busy or not host.builder.running
                host.judged.append((name, is_busy))
                if is_busy and name == host.needs_quiet:
                    raise NeedsQuietHost
                return super().call(method, arguments, *others)

        class WithBuilder(StandInService):
            @functools.cached_property
            def executor(self):
                host.builder = Builder(build_host.on_this_machine(self.competition, (), 2))
                return Executor({"card": lambda: Watched(self)}.copy, None, self.listener, host.builder)

        return WithBuilder


@pytest.fixture
def host(monkeypatch):
    host = Host()
    monkeypatch.setattr(build_host.os, "sched_getaffinity", lambda _: range(16))
    monkeypatch.setattr(build_host, "ForkServer", lambda cores: SimpleNamespace(close=lambda: None))
    monkeypatch.setattr(build_host, "compile_only", host.build)
    monkeypatch.setattr(build_host, "precompile_bindings", lambda launcher, task, target: None)
    return host


def queue_up(site, *uploads):
    site.organise("queue", action="pause")
    ids = [
        site.submit(who, f"# passed {at}\nimport cpp_extension", f"{name}.py")
        for at, (who, name) in enumerate(uploads, 1)
    ]
    site.organise("queue", action="resume")
    return ids


def test_a_slow_build_holds_up_nobody_and_an_entry_has_one_build_at_a_time(tmp_path, host):
    host.may_end["quick"].set()
    with running_site(tmp_path, kind=host.service()) as site:
        queue_up(site, ("ann", "first"), ("bob", "slow"), ("cy", "quick"), ("bob", "slow"))
        wait_for(lambda: len(site.server.queue.where("state = 'done'")) == 2)
        assert [name for name, _ in host.judged] == ["first", "quick"]
        assert sorted(host.built) == ["quick", "slow"]
        host.may_end["slow"].set()
        site.settle()
        assert [record["score_us"] for record in site.records()] == [1, 3, 2, 4]


def test_a_run_that_needs_a_quiet_host_gets_one_and_is_recorded_once(tmp_path, host):
    host.needs_quiet = "syncs"
    with running_site(tmp_path, kind=host.service()) as site:
        queue_up(site, ("ann", "syncs"), ("bob", "slow"))
        wait_for(lambda: host.built == ["slow"] and host.judged)
        host.may_end["slow"].set()
        site.settle()
        # Which of the two goes first after that depends on the moment at which the build ends.
        assert [is_busy for name, is_busy in host.judged if name == "syncs"] == [True, False]
        assert sorted(name for name, _ in host.judged) == ["slow", "syncs", "syncs"]
        assert len(site.records()) == 2


def test_an_idle_server_builds_an_entry_in_its_own_run(tmp_path, host):
    with running_site(tmp_path, kind=host.service()) as site:
        site.judged("ann", "# passed 1\nimport cpp_extension")
        assert (host.built, host.judged) == ([], [("entry", False)])
