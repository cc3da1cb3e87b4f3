"""SQL that looks up some of a run's rows one by one."""

from collections.abc import Iterable

from runs.store.database import among, is_sqlite


def at_seqs(table: str, run_id: int, seqs: Iterable[int]) -> str:
    """For `FROM`: the rows at these seqs. A further condition must offer SQLite no index, so write `+seq <= 9`."""
    if is_sqlite():
        return f"(SELECT * FROM {table} WHERE run_id = {run_id:d} AND seq IN {among(seqs)}) found"
    # Given `IN`, PostgreSQL reads through a run that has grown since it last looked. The OFFSET leaves it no choice.
    return f"""unnest(ARRAY[{", ".join(f"{seq:d}" for seq in set(seqs))}]::bigint[]) wanted,
        LATERAL (SELECT * FROM {table} WHERE run_id = {run_id:d} AND seq = wanted OFFSET 0) found"""


def joined(table: str, alias: str, seq: str = "entry.seq") -> str:
    """For `FROM`, after `runs_entry entry`: the same run's row at `seq`, or nulls."""
    where = f"{alias}.run_id = entry.run_id AND {alias}.seq = {seq}"
    if is_sqlite():
        return f"LEFT JOIN {table} {alias} ON {where}"
    # Given a plain join, PostgreSQL may take a run that has just grown for a short one, and read it all for each entry.
    return f"LEFT JOIN LATERAL (SELECT * FROM {table} {alias} WHERE {where} OFFSET 0) {alias} ON true"
