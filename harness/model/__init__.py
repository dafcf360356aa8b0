"""The nouns that every layer shares: tasks, submissions, jobs, runs and verdicts. No torch here."""
