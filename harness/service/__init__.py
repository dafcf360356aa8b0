"""The one way to have an entry judged and recorded. Every way in goes through it."""
