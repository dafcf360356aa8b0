"""The order in which a CTA's warps act, and the races between them. The runtime runs on the CPU here."""

import numpy as np
import pytest

from tests.compat.tcgen05.cluster import BARRIER, NO_MULTICAST, ONES, PLAIN, SITE, Cluster
from tests.cuda_entries import needs_compiler

pytestmark = needs_compiler
OTHER_SITE = 9
CLUSTER_BARRIER = 16
TILE = 0x2000


class Cta(Cluster):
    """A CTA of three warps. Warp 0 is the one that needs a turn."""

    def __init__(self, library):
        super().__init__(library, 1)
        self.machine[11] = 3 * 32 - 1

    def act(self, warp, name, *arguments):
        self.call(name, *arguments, thread=32 * warp)

    def sync(self, *warps, number=0, threads=0):
        for warp in warps:
            self.act(warp, "barrier", number, threads, 1, 1)

    def leave(self, *warps):
        for warp in warps:
            self.act(warp, "leave")

    def use(self, warp, name, column):
        self.act(warp, name, np.zeros(1, np.uint32), 1, column, 0, 0, 0, OTHER_SITE)

    def commit_has_to_wait(self):
        """No other warp can move meanwhile, so a commit that waits does so until it gives up."""
        self.machine[12] = 0
        self.call("commit", 1, BARRIER, NO_MULTICAST, SITE)
        return bool(self.machine[12])

    @property
    def races(self):
        return [(fault.site, fault.other_site) for fault in self.faults if fault.name == "race"]


@pytest.fixture
def cta(library):
    return Cta(library)


@pytest.mark.parametrize(
    ("before", "waits"),
    [
        (lambda cta: cta.leave(1), True),
        (lambda cta: cta.leave(1, 2), False),
        (lambda cta: cta.sync(1, 2), False),
        (lambda cta: cta.sync(1, 2, 0), True),
        (lambda cta: cta.sync(1, 2, number=3, threads=64), True),
        (lambda cta: cta.sync(1, 2, number=3, threads=96), False),
        (lambda cta: [cta.sync(0, 1), cta.leave(2)], True),
        (lambda cta: [cta.sync(1), cta.act(2, "barrier", 0, 0, 1, 0)], True),
        (lambda cta: [cta.sync(1), cta.call("barrier", 0, 0, 1, 1, thread=65)], True),
    ],
    ids=[
        "one runs",
        "both have exited",
        "both are at a barrier",
        "the barrier has opened",
        "their own barrier has opened",
        "their barrier needs a third",
        "an exit has opened the barrier",
        "one has only arrived",
        "only one lane has come",
    ],
)
def test_a_commit_waits_for_the_warps_that_can_still_run(cta, before, waits):
    before(cta)
    assert cta.commit_has_to_wait() == waits


def test_a_wait_at_the_clusters_barrier_holds_a_warp_and_an_arrival_does_not(library):
    for waits_there in (0, 1):
        cta = Cta(library)
        cta.leave(2)
        cta.act(1, "barrier", CLUSTER_BARRIER, 0, 1, 0)
        if waits_there:
            cta.act(1, "barrier", CLUSTER_BARRIER, 0, 0, 1)
        assert cta.commit_has_to_wait() != waits_there


def test_an_old_test_of_an_mbarrier_does_not_show_that_a_warp_is_stuck(cta):
    cta.leave(2)
    for _ in range(2):
        cta.act(1, "waited", BARRIER, 0, SITE)
    assert cta.commit_has_to_wait()


def test_a_warp_that_spins_on_memory_is_waited_for_only_once(cta):
    cta.leave(2)
    assert [cta.commit_has_to_wait() for _ in range(2)] == [True, False]


# What warp 1 does, and what warp 0 then does to the same memory.
CONFLICTS = {
    "dealloc": (lambda cta: cta.use(1, "ld", 3), lambda cta: cta.call("dealloc", 0, 512, SITE)),
    "overwritten sums": (lambda cta: cta.use(1, "ld", 3), lambda cta: cta.mma("f16", ONES, ONES, PLAIN)),
    "operand": (lambda cta: cta.use(1, "st", 70), lambda cta: cta.mma("f16", 64, ONES, PLAIN)),
    "tile": (
        lambda cta: cta.act(1, "shared_store", TILE + 200, OTHER_SITE),
        lambda cta: [cta.call("shared_store", TILE, SITE), cta.call("bulk_store", TILE, 256, SITE)],
    ),
}


@pytest.mark.parametrize("conflict", CONFLICTS)
@pytest.mark.parametrize(
    ("between", "is_race"),
    [
        (lambda cta: None, True),
        (lambda cta: cta.sync(1, 2), True),
        (lambda cta: cta.sync(0, 1, 2), False),
        (lambda cta: cta.act(1, "arriving"), False),
    ],
    ids=["nothing", "a barrier that comes too late", "a barrier", "an mbarrier"],
)
def test_a_race_is_named_with_both_instructions(cta, conflict, between, is_race):
    first, second = CONFLICTS[conflict]
    first(cta)
    between(cta)
    second(cta)
    assert cta.races == ([(SITE, OTHER_SITE)] if is_race else [])


def test_warps_that_keep_to_their_own_memory_do_not_race(cta):
    cta.use(1, "ld", 16)
    cta.use(2, "st", 100)
    cta.act(1, "shared_store", TILE + 256, OTHER_SITE)
    cta.mma("f16", ONES, ONES, PLAIN)
    CONFLICTS["tile"][1](cta)
    assert not cta.races
