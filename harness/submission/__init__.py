"""Submissions: finding entry files and reading them as people save them. No torch here."""
