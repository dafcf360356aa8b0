"""The boards as one HTML page that needs no other file."""
