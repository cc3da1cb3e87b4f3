"""Serves what an adapter recorded back to the program, and finds where the program now differs."""
