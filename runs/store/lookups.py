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
