"""Everything that is read from the log."""
