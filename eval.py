"""`python eval.py ...` is `kernelrank ...` for the competition in this folder."""

from pathlib import Path

from harness.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(root=Path(__file__).resolve().parent))
