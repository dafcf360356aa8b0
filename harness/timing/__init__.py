"""Times an entry: samples, a cross-check on the judge's own clock, and detection of a disturbed device."""
