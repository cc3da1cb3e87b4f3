"""One value, uncut: a record, a part of the view or a diff. Every "open in full" leads here."""

from collections.abc import Mapping

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.utils.safestring import SafeString

from accounts.access import Principal
from accounts.pages import page
from runs.core import pointers, records
from runs.core.pointers import MISSING
from runs.core.problems import Problem, not_found
from runs.core.values import Json, loads, pretty
from runs.display import text
from runs.models import Run
from runs.pages import parameters
from runs.selectors import steps, views
from runs.selectors.runs import check_seq, get_run
from runs.store import lines


@page()
def value_page(request: HttpRequest, who: Principal, run: str) -> HttpResponse:
    """`form=json` downloads it, and `form=text` is what a Copy button puts on the clipboard."""
    stored, query = get_run(who.project, run), request.GET
    form = parameters.choice(query, "form", ("json", "text"))
    path, part = parameters.pointer(query, "path"), parameters.pointer(query, "part")
    seq, what, value, lengths = _find(stored, query, path)
    if value is MISSING:
        raise not_found(f"{what} has nothing at {path[:200]!r}.")
    # What was drawn may have been derived from this value, and then `part` is not in it.
    if (inner := pointers.resolve(value, part)) is not MISSING:
        path, value = path + part, inner
    if form == "json":
        saved = content_disposition_header(True, f"{stored.slug}-{seq}.json") or ""
        return HttpResponse(pretty(value) + "\n", "application/json", headers={"Content-Disposition": saved})
    written = value if isinstance(value, str) else pretty(value)
    if form == "text":
        return HttpResponse(written, "text/plain; charset=utf-8")
    shown = SafeString(text.visible(written, text.Canvas(lengths, markers=1000)))
    return render(request, "values/whole.html", {"run": stored, "seq": seq, "what": what, "path": path, "shown": shown})


def _find(run: Run, query: QueryDict, path: str) -> tuple[int, str, Json, Mapping[str, int]]:
    if (seq := parameters.seq(query, "record", run)) == 0:
        raise Problem("bad_seq", "Records are numbered from 1.")
    if seq:
        line = next(lines.after(run, seq - 1, seq))
        return seq, f"Record {seq}", pointers.resolve(loads(line), path), records.decode(line).mask_lengths or {}
    at = check_seq(run, parameters.number(query, "at"))
    if (start := parameters.seq(query, "from", run)) is not None:
        left_out = parameters.pointer(query, "except")
        changes = [
            change.as_json()
            for change in (
                steps.range_between(run, start, at).state if path == "/state" else views.diff_between(run, start, at)
            )
            if pointers.within(change.path, path) and not (left_out and pointers.within(change.path, left_out))
        ]
        return at, f"The diff from step {start} to {at}", changes, {}
    return at, f"The view at step {at}", views.value_at(run, at, path), {}
