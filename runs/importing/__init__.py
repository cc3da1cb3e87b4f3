"""Imports: a file is checked whole, against the store too, and only then appended."""
