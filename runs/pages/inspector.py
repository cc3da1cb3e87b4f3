"""The run page."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from accounts.access import Principal
from accounts.pages import page
from runs.selectors.runs import get_run
from runs.templatetags.values import record_url


@page()
def run_page(request: HttpRequest, who: Principal, run: str) -> HttpResponse:
    return redirect(record_url(who.project.name, run, get_run(who.project, run).last_seq))
