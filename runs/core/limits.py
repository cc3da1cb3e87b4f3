"""The size limits of the public API."""

MIB = 1024 * 1024

EVENT_BYTES = 16 * MIB
REQUEST_BYTES = 64 * MIB
REQUEST_EVENTS = 250_000
STATE_BYTES = 64 * MIB
PAGE_BYTES = 16 * MIB
NESTING = 128
DIGITS = 4000
REQUEST_TOO_LARGE = f"A request may hold {REQUEST_BYTES // MIB} MiB at most, also once decompressed. Send it in parts."

_NOT_OPENING = bytes(byte for byte in range(256) if byte not in b"[{")


def may_be_too_deep(encoded: bytes) -> bool:
    """A quick test of nesting. False means that this JSON has too few brackets to pass NESTING."""
    return len(encoded.translate(None, _NOT_OPENING)) > NESTING
