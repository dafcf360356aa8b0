"""Boards and runs as tables, CSV and JSON. No torch here."""
