"""The part of the service that a server adds: a queue that people submit to, and boards kept current."""
