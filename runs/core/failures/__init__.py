"""Failure groups: which failures are the same, and which only pass another one on."""
