"""How long each end of a connection waits for the other."""

TICK = 0.25  # Between two looks of the watchdog.

# The database has gone silent.
ANSWER = 2.0  # For a statement that takes it no time. After this long, any other is asked about.
UNREACHABLE = 10.0  # Until a silent connection is cut, if no new one can be made to ask on.
DOWN = 2.0  # That connecting must fail before requests stop waiting for a connection.
DOWN_REMEMBERED = 7.0  # Longer than a try to connect takes.
CHECKOUT = 5.0  # For a connection that answers.
READ_BACK = 5.0  # To learn the result of a COMMIT whose reply was lost.

# A server has gone silent in a write transaction.
PING = 1.0  # A live one sends something at least this often, however busy it is.
SUSPECT = 2.5  # Requests stop queueing behind it.
LOST = 9.0  # Its transaction is rolled back.
