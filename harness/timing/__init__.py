"""Measuring an entry: samples, the judge's own clock, and whether the device was quiet."""
