"""The sizes that the public API promises to accept, and refuses beyond."""

MIB = 1024 * 1024

EVENT_BYTES = 16 * MIB
REQUEST_BYTES = 64 * MIB
STATE_BYTES = 64 * MIB
NESTING = 128
DIGITS = 4000
