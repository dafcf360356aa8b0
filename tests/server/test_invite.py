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
        "sep=;\r\nID;Surname;First name\r\n1;Müller;Zoë\r\n2;Bo;Li".encode("cp1252"),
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
