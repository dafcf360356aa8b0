"""Tasks: where they live, what their files say, and their fingerprints. No torch here."""
