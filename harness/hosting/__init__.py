"""What a server keeps that is not derived from the records: people, rules and the queue."""
