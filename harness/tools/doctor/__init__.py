"""Checking the machine, the timer and the tasks, before anyone relies on them."""
