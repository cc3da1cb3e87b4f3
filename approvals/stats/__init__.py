"""Adds runs up, for the overview and `GET /api/v1/stats`. It is in this app because it counts approvals too."""
