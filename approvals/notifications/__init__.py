"""Tells people and programs about requests, from an outbox that is written with the record itself."""
