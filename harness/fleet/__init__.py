"""Judging a batch on several devices at once. No torch here: each judge is a process of its own."""
