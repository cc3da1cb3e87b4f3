"""The time by which deadlines are set and judged: the database's, so that all servers agree.

Statements that are sent anyway report the database's time, and this process keeps how far its own clock is off.
SQLite shares the machine's clock.
"""

from datetime import datetime, timedelta

from django.utils import timezone

_offset = timedelta()


def now() -> datetime:
    return timezone.now() + _offset


def adjust(*, asked: datetime, database: datetime, answered: datetime) -> None:
    """Take a reading that the database made between two of ours.

    The offset moves only as far as the reading proves it wrong, so a slow reply does not make the time jump.
    """
    global _offset
    _offset = min(max(_offset, database - answered), database - asked)
