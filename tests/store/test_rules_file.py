import dataclasses
from pathlib import Path

from harness.store import rules_file
from harness.store.rules_file import RulesFile


def titled(title):
    return lambda rules: dataclasses.replace(rules, title=title)


def test_a_change_by_another_process_is_seen_at_once(tmp_path):
    server, command = RulesFile(tmp_path), RulesFile(tmp_path)
    for title in "abcdef":
        command.change(titled(title))
        assert server.read().title == title


def test_a_file_that_has_settled_is_read_again_only_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(rules_file, "_SETTLING_S", -1)
    server, command = RulesFile(tmp_path), RulesFile(tmp_path)
    server.change(titled("a"))
    with monkeypatch.context() as patch:
        patch.delattr(Path, "read_bytes")
        assert server.read().title == "a"
    command.change(titled("b"))
    assert server.read().title == "b"
    server.path.unlink()
    assert server.read().title == RulesFile(tmp_path).read().title == "b"
