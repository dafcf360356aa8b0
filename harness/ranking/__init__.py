"""From run records to boards. No torch here."""
