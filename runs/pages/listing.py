"""The run list."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts.access import Principal
from accounts.pages import page
from runs.selectors.runs import runs_of


@page()
def run_list(request: HttpRequest, who: Principal) -> HttpResponse:
    return render(request, "runs/list.html", {"runs": runs_of(who.project)[:50]})
