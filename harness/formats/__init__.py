"""Reading tasks from disk, with one module for each format of problem. No torch here."""
