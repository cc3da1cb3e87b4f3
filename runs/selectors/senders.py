"""Who first sent a record. A copy's own `by` is whoever imported or forked it, and they wrote none of it."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from runs.core.events import records
from runs.models import Run
from runs.selectors.runs import runs_named
from runs.store import blame_query


class Sender(NamedTuple):
    by: str | None  # None if this server does not know.
    via: str | None = None  # The format of the file that the record came in.


def senders_of(run: Run, seqs: Collection[int]) -> dict[int, Sender]:
    """The sender of each record. A fork's copy is traced to its original, with two queries for each run on the way."""
    found = dict.fromkeys(seqs, Sender(None))
    # For each run to read, the hash that each original must have: its id may since have gone to another run.
    wanted: list[tuple[Run, dict[int, str | None]]] = [(run, dict.fromkeys(seqs))]
    while wanted:
        source, hashes = wanted.pop()
        origins = defaultdict[str, dict[int, str | None]](dict)
        with blame_query.lines(source, hashes) as lines:
            for (line,) in lines:
                record = records.decode(line)
                if hashes[record.seq] and hashes[record.seq] != records.hash_of(line):
                    continue
                if record.origin and not record.via:
                    origins[record.origin["run"]][record.seq] = record.origin["hash"]
                else:
                    found[record.seq] = Sender(None, record.via) if record.via else Sender(record.by)
        if origins:
            wanted += [(origin, origins[slug]) for slug, origin in runs_named(run.project, list(origins)).items()]
    return found
