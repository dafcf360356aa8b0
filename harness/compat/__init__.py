"""Lets entries written for a B200 run on other hardware."""
