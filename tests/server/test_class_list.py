"""Class lists as course sites and forms export them."""

from pathlib import Path

import pytest

from harness.common.errors import UsageError
from harness.server.class_list import read_class_list


def read(text):
    return read_class_list(text, Path("class.csv"))


def people(text):
    return [(it.name, it.team, it.email) for it in read(text).people]


@pytest.mark.parametrize(
    "text", ["Team,Name 1,ID,Name 2,ID\nRed,Ann,1,Bob,2", "Team,Name,Email,Name,Email\nRed,Ann,a@x,Bob,b@x"]
)
def test_a_repeated_heading_is_refused(text):
    with pytest.raises(UsageError, match="2 columns are headed"):
        read(text)


def test_each_member_of_a_row_keeps_their_own_cells():
    found = read("Team,Name 1,ID 1,Name 2 (optional),ID 2,Lab\nRed,Ann,1,Bob,2,Mon").people
    assert [it.details for it in found] == [{"ID 1": "1", "Lab": "Mon"}, {"ID 2": "2", "Lab": "Mon"}]


def test_words_for_no_team_join_nobody():
    listed = "name,group\nAnn,Default group\nBob,No groups\nCy,solo\nDi,🚀"
    assert [team for _, team, _ in people(listed)] == ["", "", "", "🚀"]


def test_a_gradebooks_own_rows_cost_nobody_their_address():
    listed = (
        'Student,Login,Quiz\n,,Manual Posting\nPoints Possible,,10\n"Li, Ann",a@x,3\n"Student, Test",9f3c,'
    )
    assert people(listed) == [("Li, Ann", "", "a@x")]


@pytest.mark.parametrize("headings", ["Prénom,Nom de famille", "First name(s),Last name(s)"])
def test_both_parts_of_a_name_are_found(headings):
    assert people(f"{headings}\nAnn,Li") == [("Ann Li", "", "")]


def test_a_column_that_may_hold_teams_is_named():
    assert "If 'Group Code' names teams" in read("name,Group Code\nAnn,G1").notes[1]


def test_teams_that_differ_only_in_case_are_counted_as_one():
    def listed(count):
        rows = [f"person {number}x,{'Lab A' if number % 2 else 'lab a'}" for number in range(count)]
        return read_class_list("\n".join(["name,group", *rows]), Path("class.csv"))

    assert "It has 1 team; the largest is 'lab a', with 2." in listed(2).notes
    with pytest.raises(UsageError, match="12 people are in the group"):
        listed(12)
