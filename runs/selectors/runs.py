"""Looks up one run, and gives its summary for the API."""

from collections.abc import Sequence

from accounts.models import Project
from runs.core import times
from runs.core.events.run_ids import RUN_ID
from runs.core.fold.usage import COST_SCALE
from runs.core.json.values import JsonObject
from runs.core.problems import Problem
from runs.models import Run
from runs.selectors import costs
from runs.store import refold, runs
from runs.store.runs import no_such_run


def get_run(project: Project, slug: str) -> Run:
    """A run whose projections are up to date. Its first use after an upgrade refolds it."""
    return refold.up_to_date(get_stored_run(project, slug))


def with_catching_up(project: Project, listing: JsonObject) -> JsonObject:
    """An API list, with `catching_up` added while some runs are out of date."""
    count = sum(refold.count_out_of_date(project))
    return listing | {"catching_up": count} if count else listing


def get_stored_run(project: Project, slug: str) -> Run:
    """A run as it is stored, for reading its records alone."""
    for run in runs.load(project, [slug]) if RUN_ID.fullmatch(slug) else ():
        return run
    raise no_such_run(project, slug)


def runs_named(project: Project, slugs: Sequence[str]) -> dict[str, Run]:
    """The runs with these ids that exist, by id."""
    return {run.slug: run for run in Run.objects.filter(project=project, slug__in=slugs)} if slugs else {}


def check_seq(run: Run, seq: int | None, name: str = "at") -> int:
    """A seq of the run, 0 for its start, or by default its end."""
    if seq is None:
        return run.last_seq
    if not 0 <= seq <= run.last_seq:
        raise Problem("bad_seq", f"{name} must be between 0 and {run.last_seq}, where this run ends.")
    return seq


def summary(run: Run, spending: costs.Spending | None = None) -> JsonObject:
    return {
        "run": run.slug,
        "name": run.name or run.slug,
        "status": run.status,
        "control": run.control,
        "last_seq": run.last_seq,
        "state_seq": run.state_seq,
        "head": run.head,
        "parent_run": run.parent,
        "forked_from": run.forked_from,
        "via": run.via,
        "created_at": times.stamp(times.from_micros(run.created)),
        "updated_at": times.stamp(times.from_micros(run.updated)),
        "calls": run.calls,
        "errors": run.errors,
        "usage": {"input_tokens": run.input_tokens, "output_tokens": run.output_tokens, "cost": run.cost / COST_SCALE},
        **(spending or costs.spending_of(run, costs.API_SECONDS)).as_json(),
    }


def import_warnings(run: Run) -> list[str]:
    """What the files that were imported into a run hold, and it does not show."""
    stored = run.imports.exclude(warnings="").values_list("warnings", flat=True)[:5] if run.via else ()
    return list(dict.fromkeys(line for text in stored for line in text.split("\n")))
