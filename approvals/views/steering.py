"""The run page's steering controls: pause, resume, halt, revert and notes."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.vary import vary_on_headers
from django_htmx.http import trigger_client_event

from accounts.access import Principal
from accounts.decorators import HtmxHttpRequest, page
from accounts.models import Role
from approvals import services
from approvals.views.decisions import text_field
from runs.core.json.values import same
from runs.core.problems import Problem
from runs.selectors.run_view import state_at
from runs.selectors.runs import get_run
from runs.web import parameters


@page()
def controls(request: HttpRequest, who: Principal, run: str) -> HttpResponse:
    return render(request, "approvals/steering/update.html", {"run": get_run(who.project, run)})


@page(role=Role.APPROVER, methods=("POST",))
@vary_on_headers("HX-Request")
def steer(request: HtmxHttpRequest, who: Principal, run: str) -> HttpResponse:
    form, stored = request.POST, get_run(who.project, run)
    slug, to = stored.slug, None
    if form.get("target") == "step" and (to := parameters.number(form, "to")) is None:
        raise Problem("bad_seq", "Name the step to revert to.")
    if to is not None and to <= stored.last_seq and same(state_at(stored, to), state_at(stored, stored.last_seq)):
        raise Problem("no_change", f"The state is already as it was after step {to}, so there is nothing to revert.")
    services.steer(who, slug, action=form.get("action", ""), reason=text_field(form, "reason").strip(), to=to)
    if request.htmx:  # The page reads `controls` again, one request at a time, so replies cannot cross.
        return trigger_client_event(HttpResponse(status=204), "live:run")
    return redirect("run", project=who.project.name, run=slug)
