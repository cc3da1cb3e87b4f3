"""The page where an approver names a stand-in."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from accounts import clock
from accounts.access import Principal
from accounts.decorators import page
from accounts.models import Role
from approvals import stand_ins
from runs.core.problems import Problem

_DAY = forms.DateInput({"type": "date"}, format="%Y-%m-%d")


class StandInForm(forms.Form):
    name = forms.ChoiceField()
    first_day = forms.DateField(label="First day (UTC)", widget=_DAY, initial=lambda: clock.now().date())
    last_day = forms.DateField(label="Last day (UTC)", widget=_DAY)

    def __init__(self, data: Any, who: Principal) -> None:
        super().__init__(data)
        names = self.names = [member.user.username for member in stand_ins.candidates(who)]
        self.fields["name"] = forms.ChoiceField(label="Who", choices=[("", "Choose"), *zip(names, names, strict=True)])


@page()
def stand_ins_page(request: HttpRequest, who: Principal) -> HttpResponse:
    return _render(request, who, StandInForm(None, who))


@page(Role.APPROVER, methods=("POST",))
def name(request: HttpRequest, who: Principal) -> HttpResponse:
    form = StandInForm(request.POST, who)
    if form.is_valid():
        given = form.cleaned_data
        try:
            stand_ins.name(who, given["name"], given["first_day"], given["last_day"])
        except Problem as problem:
            form.add_error(None, problem.detail)
        else:
            messages.success(request, f"{given['name']} stands in for you on those days.")
            return redirect("stand_ins", who.project.name)
    return _render(request, who, form)


def _render(request: HttpRequest, who: Principal, form: StandInForm) -> HttpResponse:
    context = {"form": form, "stand_ins": stand_ins.current(who.project), "now": clock.now()}
    return render(request, "approvals/stand_ins.html", context, status=422 if form.errors else 200)


@page(Role.APPROVER, methods=("POST",))
def end(request: HttpRequest, who: Principal, id: int) -> HttpResponse:
    stand_ins.end(who, id)
    messages.success(request, "That stand-in has ended.")
    return redirect("stand_ins", who.project.name)
