"""Appends the body of a request to a run, all or nothing. A worker parses it while the first events are folded."""

from collections import deque
from itertools import chain, islice

from accounts.models import Project
from runs import log
from runs.core.problems import Problem
from runs.models import Run
from runs.workers import jobs, pool

_LONG_EVENTS, _LONG_BYTES = 1000, 2 * 1024 * 1024


def append(project: Project, slug: str, body: bytes, by: str, expect_seq: int | None) -> tuple[log.Appended, Run]:
    is_long = len(body) > _LONG_BYTES or body.count(b'"type"') > _LONG_EVENTS
    masker, appended, duplicates = log.masker_for(project), 0, 0
    with pool.helping(len(body)):
        # A long body is read twice, so that one which will be refused never holds its run.
        chunks = pool.run(jobs.parse_events, body, masker.settings, is_long)
        # With no worker, a short body is parsed whole before the lock is taken.
        first = list(islice(chunks, 1 if is_long or pool.is_helped() else None))
        try:
            with log.writing_one(project, by, slug, is_long=is_long) as writer:
                writer.context.masker = masker
                for chunk in chain(first, chunks):
                    counts = writer.append_chunk(chunk, expect_seq=expect_seq)
                    appended, duplicates = appended + counts.appended, duplicates + counts.duplicates
        except Problem:
            deque(chunks, 0)  # A malformed event is the error to report, wherever it stands.
            raise
    return log.Appended(appended, duplicates), writer.run
