"""Small helpers that every layer may import, and that know nothing of tasks or entries."""
