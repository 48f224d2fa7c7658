"""Data sets: every source is read into the same list of entries."""
