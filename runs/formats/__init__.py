"""Readers for the logs that runtimes write: bytes in, events out, no Django."""
