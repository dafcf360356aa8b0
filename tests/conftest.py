import fcntl
import os
import random
import signal
import tempfile
from contextlib import closing
from types import SimpleNamespace

import pytest
import torch
from hypothesis import settings

from harness.common.locks import device_lock
from harness.device.select import select_device
from harness.formats.competition import read_competition
from harness.launch.forkserver import ForkServer
from harness.model.job import Devices
from harness.service.service import Service
from harness.submission.read import submission_from_text
from tests.browser import open_browser
from tests.cuda_entries import needs_compiler, needs_nvcc
from tests.problems import write_task
from tests.support import ROOT, Bench

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# A background job ignores SIGINT, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--repeats", type=int, default=1, help="how often to judge each honest entry")
    parser.addoption("--draw", type=int, default=0, help="which seeds the tests' judges get")
    parser.addoption("--slow", action="store_true", help="also run the longest tests")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("honest"):
        metafunc.fixturenames.append("repeat")
        metafunc.parametrize("repeat", range(metafunc.config.getoption("repeats")))


def pytest_collection_modifyitems(config, items):
    # Last, since a compiler takes every core, and would slow the runs beside it.
    compilers = (needs_compiler.mark, needs_nvcc.mark)
    # Those that need the machine alone come together, so that it is emptied for them only once.
    items.sort(key=lambda item: not item.get_closest_marker("alone"))
    items.sort(key=lambda item: any(mark in compilers for mark in item.iter_markers()))
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="no GPU"))
        if item.get_closest_marker("slow") and not config.getoption("slow"):
            item.add_marker(pytest.mark.skip(reason="needs --slow"))


@pytest.fixture(scope="session", autouse=True)
def private_folders():
    """Builds go to a cache of the tests' own, unless one is named. A GPU's lock is still the machine's."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNELRANK_CACHE", os.environ.get("KERNELRANK_CACHE", f"{folder}/cache"))
        if not torch.cuda.is_available():
            patch.setenv("KERNELRANK_LOCKS", folder)
        yield


@pytest.fixture(scope="session", autouse=True)
def tolerant_cpu():
    """No run on the CPU counts as disturbed, here or in a process that a test starts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNELRANK_CPU_TOLERANCE", "1000")
        yield


@pytest.fixture(autouse=True)
def seeded_judges(request, monkeypatch):
    """A judge in the test's own process gets the same seeds each time that the test runs."""
    seeds = random.Random(f"{request.node.nodeid} {request.config.getoption('draw')}")
    monkeypatch.setattr("harness.judge.judge.secrets", SimpleNamespace(randbits=seeds.getrandbits))


@pytest.fixture
def strict_cpu(monkeypatch):
    """The shipped tolerance, for a test of a disturbed CPU or of the defaults."""
    monkeypatch.delenv("KERNELRANK_CPU_TOLERANCE")


@pytest.fixture(autouse=True)
def turn(request, tmp_path_factory):
    """A test marked `alone` waits for the other pytest processes to finish theirs, and holds them up."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with open(folder / "room", "w") as room:
        with open(folder / "door", "w") as door:  # or those that share could keep it waiting for ever
            fcntl.flock(door, fcntl.LOCK_EX)
            fcntl.flock(room, fcntl.LOCK_EX if request.node.get_closest_marker("alone") else fcntl.LOCK_SH)
        yield


@pytest.fixture(scope="session")
def competition():
    return read_competition(ROOT)


@pytest.fixture(scope="session")
def server(private_folders):
    with ForkServer() as server:
        yield server


@pytest.fixture(scope="session")
def cpu(competition, server):
    return Bench(competition, "cpu", server)


@pytest.fixture(scope="session")
def gpu(competition, server):
    return Bench(competition, "cuda", server)


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def bench(request):
    """The real judge, on each device in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def own_task(bench, server, tmp_path):
    """Writes a task, and gives a function that judges source text on it, on each device in turn."""

    def write(code, **keys):
        competition = read_competition(write_task(tmp_path, code, **keys))

        def judge(source, **options):
            return judge.bench.run_submission(
                submission_from_text(source, competition, "t", None, ""), **options
            )

        judge.bench, judge.task = Bench(competition, bench.kind, server), competition.task("t")
        return judge

    return write


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """For work outside a judge, which must not disturb one that another test is running."""
    with device_lock(select_device(request.param).unit, print):
        yield torch.device(request.param)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("page")) as browser:
        yield browser


@pytest.fixture
def service(tmp_path):
    """The bundled competition on the CPU, with an empty store. `notes` has what it told the user."""
    notes = []
    service, _ = Service.open(
        ROOT,
        tmp_path,
        None,
        None,
        Devices("cpu"),
        lambda event: isinstance(event, str) and notes.append(event),
    )
    service.notes = notes
    with closing(service):
        yield service
