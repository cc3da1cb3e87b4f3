"""Django's PostgreSQL backend (read in 5.2), with watched connections and a COMMIT whose lost reply is looked up."""

import time
from contextlib import suppress
from typing import Any

import psycopg
from django.core.exceptions import ImproperlyConfigured
from django.db import Error, OperationalError
from django.db.backends.postgresql import base

from runs.store import outages
from runs.store.postgres import seconds, watchdog
from runs.store.postgres.link import BOOT, Link, shared

_POOLER = (
    "DATABASE_URL leads to a pooler that shares sessions between its clients, where wake-ups and locks do not work. "
    "Set pool_mode = session for this database in PgBouncer, or connect to PostgreSQL directly."
)


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, settings_dict: dict[str, Any], *arguments: Any, **options: Any) -> None:
        super().__init__(settings_dict, *arguments, **options)
        if pool := settings_dict["OPTIONS"].get("pool"):
            pool["connection_class"] = Link  # Not in the settings, which would then import psycopg and the apps.

    def is_down(self) -> bool:
        return shared.is_down()

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """The pool's own check has no time limit, and sleeps ever longer between one dead connection and the next."""
        if not self.pool:
            return super().get_new_connection(conn_params)
        watchdog.start(self.get_connection_params)
        deadline = time.monotonic() + seconds.CHECKOUT
        while not shared.is_down() and time.monotonic() < deadline:
            link = super().get_new_connection(conn_params)
            if link.answers():
                return link
            link.close()
            self.pool.putconn(link)
        raise psycopg.OperationalError("PostgreSQL cannot be reached.")

    def check_database_version_supported(self) -> None:
        """Django calls this on a process's first connection."""
        super().check_database_version_supported()
        link = self.connection
        # A pooler makes up the pid that it tells its client.
        is_pooled = isinstance(link, Link) and link.session and link.session.pid != link.info.backend_pid
        if is_pooled and self._shares_sessions():
            self.close()
            raise ImproperlyConfigured(_POOLER)

    def _shares_sessions(self) -> bool:
        """Whether two clients meet one session, or one client two. In this order, taking turns does not hide it."""
        with suppress(psycopg.OperationalError), Link.connect(**self.get_connection_params()) as other:
            turns = [self.connection, self.connection, other, other] * 3
            met = {(link, link.execute("SELECT pg_backend_pid()").fetchall()[0]) for link in turns}
            return len(met) > 2 or len({pid for _, pid in met}) < 2
        return False  # A pooler in session mode has no session to spare.

    def _rollback(self) -> None:
        if isinstance(self.connection, Link):
            self.connection.transaction_id = None
        super()._rollback()  # type: ignore[misc]

    def _commit(self) -> None:
        link = self.connection
        if not isinstance(link, Link):
            return super()._commit()  # type: ignore[misc,no-any-return]
        transaction_id, link.transaction_id = link.transaction_id, None
        try:
            super()._commit()  # type: ignore[misc]
        except Error as error:
            if not link.closed:
                raise  # The database has answered, and refused.
            after_commit = self.run_on_commit
            self.close()
            status = transaction_id and self._read_back(link, transaction_id)
            if status == "committed":
                self.run_on_commit = after_commit
                return None
            self.close()
            self.closed_in_transaction = True  # Or Django would connect again, and raise that error in place of ours.
            if status == "aborted":
                raise
            outages.note_unknown_commit()
            raise OperationalError(outages.UNKNOWN) from error
        return None

    def _read_back(self, lost: Link, transaction_id: str) -> str | None:
        """What became of a transaction, if that can be told. After a restart its id may be another's."""
        deadline = time.monotonic() + seconds.READ_BACK
        while time.monotonic() < deadline:
            try:
                self.ensure_connection()
                link: Link = self.connection
                with link.within(seconds.ANSWER):
                    if link.execute(f"SELECT {BOOT} FROM pg_stat_bgwriter").fetchone() != (lost.boot,):
                        return None
                    [(status,)] = link.execute("SELECT pg_xact_status(%s::xid8)", [transaction_id])
                    if status != "in progress":
                        return str(status)
                    watchdog.end_session(link, lost.session)  # The COMMIT may still be on its way, or never arrive.
            except (Error, psycopg.Error):
                self.close()
            time.sleep(0.05)
        return None
