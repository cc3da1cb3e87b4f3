"""Turns what a log holds into safe, bounded HTML. Nothing here reads the database."""
