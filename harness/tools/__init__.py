"""What examines a machine, a task or an entry, and records nothing: the doctor and the profilers."""
