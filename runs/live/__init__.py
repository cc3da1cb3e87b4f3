"""Telling readers that there is more to read. A wake-up carries no data, so a lost one only delays."""
