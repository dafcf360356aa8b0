"""The names under which a problem's files are laid beside an entry. staged_definition.py expects these."""

CODE_FILE = "problem.py"
PROBLEM_FILE = "problem.json"
