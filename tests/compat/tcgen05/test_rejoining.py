"""Where the lanes of a warp are made to wait for the one that issues work."""

import re

import pytest

from harness.compat.tcgen05.rejoining import with_rejoining

MMA = "tcgen05.mma.cta_group::1.kind::f16 [d], a, b, i, p;"


def outline(code):
    """The code with its new names numbered in order, and without their declarations."""
    numbers = {}
    code = re.sub(r"\{ [^{}]*?(activemask[^;]*;)[^{}]*__kr_own_lane; \}", r"\1", code)
    numbered = re.sub(
        r"__kr_([a-z]+)(\d+)", lambda found: f"{found[1]}{numbers.setdefault(found[2], len(numbers))}", code
    )
    return re.sub(r"\.reg \.b32 \w+; ", "", numbered)


def test_the_lanes_that_skip_an_mma_wait_for_it_and_those_from_elsewhere_do_not():
    code = f"@q bra END; bar.sync 0; @!p bra END; {MMA} END: next;"
    assert outline(with_rejoining(code)) == (
        "@q bra END; bar.sync 0; activemask.b32 lanes0; @!p bra rejoin0; "
        f"{MMA} rejoin0: bar.warp.sync lanes0; END: next;"
    )


def test_an_inner_branch_rejoins_first_and_may_hold_a_loop():
    loop = f"AGAIN: {MMA} @r bra AGAIN;"
    assert outline(with_rejoining(f"@p bra END; @q bra END; {loop} END: next;")) == (
        f"activemask.b32 lanes1; @p bra rejoin1; activemask.b32 lanes0; @q bra rejoin0; {loop} "
        "rejoin0: bar.warp.sync lanes0; rejoin1: bar.warp.sync lanes1; END: next;"
    )


def test_the_mask_depends_on_the_lane_so_that_ptxas_cannot_take_it_for_uniform():
    code = with_rejoining(f"@p bra END; {MMA} END:")
    (mask,) = re.findall(r"bar.warp.sync (\w+)", code)
    (own_bit,) = re.findall(r"mov.u32 (\w+), %lanemask_eq", code)
    assert f"activemask.b32 {mask}; or.b32 {mask}, {mask}, {own_bit};" in code


@pytest.mark.parametrize(
    "code",
    [
        "@p bra END; add.u32 a, a, 1; END:",
        f"@p bra END; mbarrier.try_wait.parity.b64 q, [m], 0; {MMA} END:",
        f"@p bra END; {MMA} @q exit; END:",
        f"@p bra END; {MMA} bra.uni LATER; END: next; LATER:",
        f"bra.uni MIDDLE; @p bra END; MIDDLE: {MMA} END:",
        f"BACK: {MMA} @p bra BACK;",
        f"{{ @p bra END; }} {MMA} END:",
    ],
    ids=["no work", "it waits", "it exits", "it leaves", "it is entered", "a loop", "another scope"],
)
def test_any_other_branch_is_left_alone(code):
    assert with_rejoining(code) == code
