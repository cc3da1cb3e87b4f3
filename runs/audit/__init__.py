"""Exports, checks of the database, retention and backups."""
