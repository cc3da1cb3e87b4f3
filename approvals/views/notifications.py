"""The settings page for notification targets and their failed deliveries."""

from django import forms
from django.contrib import messages
from django.db.models import Count, Max, Q
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render

from accounts.access import Principal
from accounts.decorators import page
from accounts.models import Role
from approvals import policies
from approvals.models import Delivery, Target
from approvals.notifications import callbacks, outbox, targets
from approvals.notifications.route_form import RouteForm
from approvals.slack import targets as slack
from runs.core.problems import Problem


class TargetForm(RouteForm):
    field_order = ("name", "kind", "url")

    name = forms.CharField(max_length=80, help_text="Shown here and in the audit trail. The URL is never shown again.")
    kind = forms.ChoiceField(choices=[(each.value, each.label) for each in (Target.Kind.APPRISE, Target.Kind.WEBHOOK)])
    url = forms.CharField(
        label="URL",
        max_length=2000,
        widget=forms.TextInput({"autocomplete": "off"}),
        help_text="Such as slack://TOKEN/#ops or mailtos://USER:PASSWORD@example.com; for a webhook, its address.",
    )


class CallbackForm(forms.Form):
    key = forms.ChoiceField()
    under = forms.CharField(label="Prefix", max_length=2000, help_text="Such as https://agent.example.com/wake")

    def __init__(self, data: QueryDict | None, who: Principal) -> None:
        super().__init__(data)
        names = [key.name for key in who.project.keys.filter(user=None).order_by("name") if key.status == "active"]
        self.fields["key"] = forms.ChoiceField(label="Runtime key", choices=list(zip(names, names, strict=True)))


@page(Role.ADMIN, methods=("GET", "HEAD", "POST"))
def targets_page(request: HttpRequest, who: Principal) -> HttpResponse:
    form, secret = TargetForm(request.POST if request.method == "POST" else None), ""
    if form.is_valid():
        given = {name: form.cleaned_data[name] for name in ("name", "kind", "url")}
        try:
            secret = targets.add(who, **given, notify_on=form.notify_on, route=form.route)
        except Problem as problem:
            form.add_error("url", problem.detail)
        else:
            messages.success(request, f"Added {given['name']}.")
            if not secret:
                return redirect("notifications", who.project.name)
            form = TargetForm()
    return _render(request, who, form, CallbackForm(None, who), secret)


@page(Role.ADMIN, methods=("POST",))
def allow_callbacks(request: HttpRequest, who: Principal) -> HttpResponse:
    form, secret = CallbackForm(request.POST, who), ""
    if form.is_valid():
        try:
            secret = callbacks.allow(who.project, form.cleaned_data["key"], form.cleaned_data["under"], by=who.by)
            form = CallbackForm(None, who)
        except Problem as problem:
            form.add_error("under", problem.detail)
    return _render(request, who, TargetForm(), form, secret)


def _render(
    request: HttpRequest, who: Principal, form: TargetForm, callback: CallbackForm, secret: str
) -> HttpResponse:
    listed = Target.objects.filter(project=who.project).order_by("pk")
    listed = listed.annotate(
        last_sent=Max("deliveries__sent_at"),
        waiting=Count("deliveries", filter=Q(deliveries__due_at__isnull=False)),
        given_up=Count("deliveries", filter=Q(deliveries__due_at=None, deliveries__sent_at=None)),
    )
    failures = Delivery.objects.filter(target__project=who.project).exclude(error="").select_related("target")
    slack.note_deliveries(listed)
    latest = [*failures.order_by("-pk")[:20], *slack.failures(who.project)]
    context = {"form": form, "callback": callback, "secret": secret, "targets": listed, "failures": latest}
    policy = policies.in_force(who.project)
    context["routes"] = [(target, RouteForm.of(target)) for target in listed]
    context["unknown"] = [(target, names) for target in listed if (names := target.route.unknown_to(policy))]
    return render(
        request, "settings/notifications.html", context, status=422 if form.errors or callback.errors else 200
    )


@page(Role.ADMIN, methods=("POST",))
def change_target(request: HttpRequest, who: Principal, id: int) -> HttpResponse:
    target, action = get_object_or_404(Target, project=who.project, pk=id), request.POST.get("action")
    if action == "remove":
        targets.remove(target, by=who.by)
        messages.success(request, f"Removed {target.name}.")
    elif action == "route" and not target.prefix:
        if not (form := RouteForm(request.POST)).is_valid():
            raise Problem("bad_body", f"Nothing was changed. {form.errors.as_text()}")
        if target.kind == Target.Kind.SLACK and "failures" in form.notify_on:
            raise Problem(
                "bad_body", "The Slack app posts only requests. For failures, add a slack:// URL as a target."
            )
        targets.reroute(who, target, notify_on=form.notify_on, route=form.route)
        messages.success(request, f"Changed what {target.name} hears of.")
    elif action == "retry":
        messages.success(request, f"Messages queued again: {outbox.retry_failed(target) + slack.retry_failed(target)}.")
    elif action == "test" and target.kind == Target.Kind.SLACK:
        if failure := slack.send_test(target):
            messages.error(request, f"The test was not sent. {failure}")
        else:
            messages.success(request, "Slack has taken the test message.")
    elif action == "test":
        outbox.queue_test(target)
        messages.success(request, "A test message is on its way. Reload in a few seconds to see how it went.")
    else:
        raise Problem("bad_body", "The action must be test, retry, route or remove.")
    return redirect("notifications", who.project.name)
