"""Run records on disk. No torch here."""
