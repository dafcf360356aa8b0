"""Run records on disk, and their index. No torch here."""
