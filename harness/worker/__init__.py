"""The process that loads and calls an entry, and the processes that start and end it."""
