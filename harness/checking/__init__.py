"""Making a task's inputs, and deciding whether a result is right."""
