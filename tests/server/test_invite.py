import csv
import io
import json
import sqlite3
from contextlib import closing

import pytest

from harness.cli.main import main


@pytest.fixture
def invite(tmp_path, capsys):
    def invite(*arguments, refused=""):
        code = main(["invite", f"--out={tmp_path}", *map(str, arguments)])
        said, errors = capsys.readouterr()
        assert (code, refused in errors) == (2 if refused else 0, True), errors
        return [*map(json.loads, said.splitlines())] if "--json" in arguments else said

    return invite


@pytest.mark.parametrize(
    "content",
    [
        "name,email\nZoë Müller,z@example.org\nLi Bo,\n".encode(),
        "Full Name;Note\r\nZoë  Müller ;1,5\r\n;\r\nLi Bo;2\r\n".encode("utf-8-sig"),
        "sep=;\r\nID;Surname;First name\r\n1;Müller;Zoë\r\n2;Bo;Li".encode(),
        "Students 2031,,\nName,Surname,Student #\nZoë,Müller,7\nLi,Bo,8\n".encode(),
        "Student;Name;Vorname\n7;Müller;Zoë\n8;Bo;Li\n".encode(),
        "Name,First name,Team\nZoë Müller,Zoë,N/A\nName,First name,Team\nLi Bo,Li,-\nTotal,,\n".encode(),
        'Student,ID\n  Points Possible,\nZoë Müller,1\nLi Bo,2\n"Student, Test",9\n'.encode(),
        "GPU course, spring\nTerm: 2\n\nname;email\nZoë Müller;\nLi Bo;".encode(),
        "Student\tE-mail\r\nZoë Müller\tz@example.org\r\nLi Bo\r\n".encode("utf-16"),
        '\n"Zoe\u0308 Mu\u0308ller"\r\rLi Bo,\r'.encode(),
    ],
)
def test_a_class_list_as_spreadsheets_save_it(invite, tmp_path, content):
    (tmp_path / "class.CSV").write_bytes(content)
    assert [line["author"] for line in invite(tmp_path / "class.CSV", "--json")] == ["Zoë Müller", "Li Bo"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\3\4\0\0\0", "save it as CSV"),
        (b"", "has 0 people"),
        (b"id,mark\n1,2\n", "needs a column headed `name`"),
        (b"Bo, Li\nMay, Ann\n", "needs a column headed `name`"),
        (b"name\nann\nBo, Li\n", "line 3: it has more cells"),
        (b'name\nann\n"bob\ncy\n', "line 4"),
        (b"name,email\nann,\n,b@example.org\n", "line 3: it has no name"),
        ("name\nŁukasz".encode("cp1250"), "--encoding cp1252 for Western Europe, cp1250"),
        (b"Name,Email,Team\nLee, Ann,a@example.org\n", "line 2: 'Ann' is no email address"),
        (b"1001\n1002\n", "is no name"),
        (b"Name 1,Name 2\nann,bob\n", "several people and no team"),
        (b"name,group\n" + b"".join(b"ann%d,Monday\n" % n for n in range(9)), "head it `section`"),
        (b"ann\nbob\nANN\n", "named twice"),
        (b"ann\n" + b"x" * 101, "1 to 100 characters"),
        (b"name,team\nann,\nbob,Ann\n", "both a team and someone outside it"),
    ],
)
def test_a_bad_list_invites_nobody(invite, tmp_path, content, cause):
    (tmp_path / "class.csv").write_bytes(content)
    invite(tmp_path / "class.csv", refused=cause)
    invite("ann", "--revoke", refused="nobody called ann")


def test_inviting_again_keeps_a_token_unless_it_is_to_be_replaced(invite):
    [first] = invite("ann", "--json", "--url=https://cup.example/")
    assert first["link"] == f"https://cup.example/sign-in#{first['token']}"
    assert "invited already" in invite("Ann", "bob", "--team=Red")
    again = invite("ann", "bob", "--team=RED", "--replace", "--json")
    assert [line["author"] for line in again] == ["Red", "Red"] and again[0]["token"] != first["token"]
    assert "revoked" in invite("ann", "--revoke") and "#kr_" not in invite("ann")


def test_mistakes_are_caught_or_can_be_undone(invite, tmp_path):
    invite("Bbo", "--replace", refused="nobody called Bbo")
    invite("Bbo", "--organiser")
    invite("Bbo", "--team=Red", refused="an organiser in the team")
    assert "removed" in invite("bbo", "--remove")
    assert invite("Bbo", "--json")[0]["organiser"] is False
    for address, refused in (("a@example.org", ""), ("b@example.org", "add an initial")):
        (tmp_path / "class.csv").write_text(f"Names,Email\nAnn Lee,{address}")
        invite(tmp_path / "class.csv", refused=refused)


def test_csv_for_a_mail_merge_runs_no_formula(invite):
    [row] = csv.DictReader(io.StringIO(invite("=1+1", "--csv")))
    assert row["name"] == "'=1+1" and row["link"].endswith(row["token"])


def test_a_later_releases_database_is_left_alone(invite, tmp_path):
    invite("ann")
    with closing(sqlite3.connect(tmp_path / "results" / "server" / "server.sqlite")) as database:
        database.execute("PRAGMA user_version = 3")
    invite("bob", refused="a later kernelrank")


def test_a_list_gives_teams_members_and_addresses_and_says_which_columns_it_used(tmp_path, capsys):
    lists = {
        "Team,Name 1,Email 1,Name 2,Email 2\nRed,Ann,a@x.org,Łuk,l@x.org\n": "from 'Name 1', 'Name 2'",
        "name,login_id,group_name\nAnn,a@x.org,Red\nŁuk,l@x.org,Red\n": "addresses from 'login_id'",
    }
    for number, (text, phrase) in enumerate(lists.items()):
        (file := tmp_path / "class.csv").write_text(text, "cp1250")
        assert (
            main(["invite", str(file), "--json", "--encoding=cp1250", f"--out={tmp_path / str(number)}"]) == 0
        )
        said, notes = capsys.readouterr()
        people = [(it["name"], it["author"], it["email"]) for it in map(json.loads, said.splitlines())]
        assert people == [("Ann", "Red", "a@x.org"), ("Łuk", "Red", "l@x.org")] and phrase in notes


def test_a_change_is_told_and_can_be_undone(invite, tmp_path, capsys):
    invite("ann")
    for flag, phrase, author, is_organiser in (
        ("--organiser", "is now an organiser", "ann", True),
        ("--no-organiser", "no longer an organiser", "ann", False),
        ("--team=Red", "--no-team undoes that", "Red", False),
        ("--no-team", "is now in no team", "ann", False),
    ):
        assert main(["invite", "ann", flag, "--json", f"--out={tmp_path}"]) == 0
        said, notes = capsys.readouterr()
        assert phrase in notes and [json.loads(said)[key] for key in ("author", "organiser")] == [
            author,
            is_organiser,
        ]
    (tmp_path / "class.csv").write_text("ann\nnew")
    assert all(line["token"] for line in invite(tmp_path / "class.csv", "--replace", "--json"))
