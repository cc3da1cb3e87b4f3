"""Settings → Slack, where people link their accounts and admins add channels."""

from importlib.resources import files
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from accounts.access import Principal
from accounts.decorators import page
from accounts.models import Role
from approvals.notifications.route_form import RouteForm
from approvals.slack import links, targets
from approvals.slack.credentials import Credentials
from approvals.slack.models import SlackTarget
from runs.core.problems import Problem


def _token_field(label: str, prefix: str, help_text: str) -> forms.Field:
    return forms.RegexField(
        rf"\A{prefix}[A-Za-z0-9-]+\Z",
        strip=True,
        max_length=500,
        label=label,
        help_text=help_text,
        widget=forms.TextInput({"autocomplete": "off", "spellcheck": "false"}),
        error_messages={"invalid": f"This token starts with {prefix}, and has only letters, digits and dashes."},
    )


class SlackForm(RouteForm):
    failures = None  # type: ignore[assignment]  # Its messages are each about a request.
    field_order = ("name", *Credentials._fields, "is_interactive")

    name = forms.CharField(max_length=80, help_text="Shown here and in the audit trail. The rest is never shown again.")
    bot_token = _token_field("Bot token", "xoxb-", "From the app's OAuth &amp; Permissions page.")
    app_token = _token_field("App token", "xapp-", "Of the same app, from its Basic Information page.")
    channel = forms.RegexField(
        r"\A#?[^\s#@,]+\Z",
        strip=True,
        max_length=81,
        help_text="Its ID, such as C0123456789, or its name, such as #approvals. The ID survives a renaming.",
        error_messages={"invalid": "Give one channel's ID or name."},
    )
    is_interactive = forms.BooleanField(
        label="Show details and decide in Slack. Everyone in the channel then sees arguments and diffs.", required=False
    )


def _page(request: HttpRequest, who: Principal, form: SlackForm | None = None, code: str = "") -> HttpResponse:
    context: dict[str, Any] = {
        "channels": SlackTarget.objects.filter(target__project=who.project).select_related("target").order_by("pk"),
        "links": links.shown_to(who),
        "code": code,
        "form": form or SlackForm(),
        "manifest": files("approvals.slack").joinpath("manifest.json").read_text(),
    }
    return render(request, "settings/slack.html", context, status=422 if form else 200)


@page(methods=("GET", "HEAD", "POST"))
def slack_page(request: HttpRequest, who: Principal) -> HttpResponse:
    assert who.user
    if request.method != "POST":
        return _page(request, who)
    if (action := request.POST.get("action")) == "code":
        return _page(request, who, code=links.new_code(who.user))
    if action != "unlink":
        raise Problem("bad_body", "The action must be code or unlink.")
    for link in links.shown_to(who):
        if str(link.pk) == request.POST.get("link"):
            links.unlink(link, who.by)
            messages.success(request, f"Unlinked the Slack account of {link.user.username}.")
    return redirect("slack", who.project.name)


@page(Role.ADMIN, methods=("POST",))
def add_channel(request: HttpRequest, who: Principal) -> HttpResponse:
    form = SlackForm(request.POST)
    if form.is_valid():
        name, is_interactive = form.cleaned_data["name"], form.cleaned_data["is_interactive"]
        given = Credentials(*(form.cleaned_data[field] for field in Credentials._fields))
        try:
            targets.add(
                who, name=name, given=given, is_interactive=is_interactive, notify_on=form.notify_on, route=form.route
            )
        except Problem as problem:
            form.add_error(problem.code if problem.code in form.fields else None, problem.detail)
        else:
            messages.success(request, f"Added {name}. Send a test, to see that the app can post there.")
            return redirect("notifications", who.project.name)
    return _page(request, who, form)


@page(Role.ADMIN, methods=("POST",))
def change_channel(request: HttpRequest, who: Principal, id: int) -> HttpResponse:
    slack = get_object_or_404(SlackTarget, target__project=who.project, pk=id)
    if (choice := request.POST.get("interactive")) not in ("on", "off"):
        raise Problem("bad_body", "interactive must be on or off.")
    targets.set_interactive(who, slack, is_interactive=choice == "on")
    messages.success(request, f"Details and decisions are {choice} for {slack.target.name}.")
    return redirect("slack", who.project.name)
