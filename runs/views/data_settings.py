"""The settings page for masking rules and retention."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Count, Sum
from django.http import HttpRequest, QueryDict
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render

from accounts.access import Principal
from accounts.decorators import page
from accounts.models import Role
from runs import log, project_log
from runs.core.events.event import Event, check_size
from runs.core.json.values import JsonObject, loads
from runs.core.masking import rules
from runs.core.masking.masker import Masker
from runs.core.problems import Problem
from runs.models import PROJECT_LOG, ProjectSettings
from runs.upkeep import retention
from runs.web import parameters

_MAX_RULES = 100


class RulesField(forms.CharField):
    """A text area with one masking rule on each line."""

    def __init__(self, check: Callable[[str], object], **options: Any) -> None:
        attributes = {"rows": 4, "class": "mono", "spellcheck": "false"}
        super().__init__(required=False, strip=False, max_length=20_000, widget=forms.Textarea(attributes), **options)
        self._check = check

    def clean(self, value: Any) -> list[str]:
        rules = {
            number: line.strip() for number, line in enumerate(super().clean(value).split("\n"), 1) if line.strip()
        }
        if len(rules) > _MAX_RULES:
            raise forms.ValidationError(f"Give {_MAX_RULES} at most.")
        for number, rule in rules.items():
            try:
                self._check(rule)
            except Problem as problem:
                raise forms.ValidationError(str(problem.at(number))) from None
        return list(dict.fromkeys(rules.values()))


class MasksForm(forms.Form):
    mask_paths = RulesField(
        rules.split_path,
        label="Paths",
        help_text="One a line, such as <code>/password</code> or <code>/cards/*/number</code>. "
        "Each matches the end of a value’s path, in any letter case.",
    )
    mask_patterns = RulesField(
        rules.compile_pattern,
        label="Patterns",
        help_text=r"One RE2 regular expression a line, such as <code>ACCT-\d{8}</code>. "
        r"To mask only a part, name it: <code>pin=(?P&lt;secret&gt;\d+)</code>.",
    )
    sample = forms.CharField(
        label="Sample to try them on",
        help_text="Text or JSON. It is not stored.",
        required=False,
        max_length=20_000,
        widget=forms.Textarea({"rows": 2, "class": "mono", "spellcheck": "false"}),
    )


class RetentionForm(forms.Form):
    retention_days = forms.IntegerField(
        label="Days to keep a finished run",
        help_text="Counted from its last record. Leave it empty to keep every run.",
        required=False,
        min_value=1,
        max_value=retention.MOST_DAYS,
    )
    archive = forms.BooleanField(label="Keep sealed evidence of each removed run", required=False)


@page(role=Role.ADMIN, methods=("GET", "HEAD", "POST"))
def data(request: HttpRequest, who: Principal) -> HttpResponseBase:
    saved = ProjectSettings.objects.filter(project=who.project).first() or ProjectSettings()
    action = request.POST.get("action", "")
    rules = {"mask_paths": "\n".join(saved.mask_paths), "mask_patterns": "\n".join(saved.mask_patterns)}
    masks = MasksForm(request.POST if action in ("mask", "try") else None, initial=rules)
    retention_form = RetentionForm(
        request.POST if action in ("keep", "preview", "remove") else None, initial=vars(saved)
    )
    context = {
        "masks": masks,
        "retention_form": retention_form,
        "saved": saved,
        "folder": retention.archive_folder(who.project),
    }

    if masks.is_valid():
        paths, patterns, sample = masks.cleaned_data.values()
        if action == "mask":
            # Log only the number of patterns: one may hold a secret, and every member can read that log for ever.
            logged = {"paths": paths, "patterns": len(patterns)}
            _save(who, "masks.changed", logged, mask_paths=paths, mask_patterns=patterns)
            messages.success(request, "Saved. The masks apply to new records.")
            return redirect("data", who.project.name)
        context["masked_sample"] = _mask_sample(paths, patterns, sample)
    elif retention_form.is_valid():
        due = _due_for_removal(who, retention_form.cleaned_data["retention_days"])
        asks_again = action == "remove" and _keeps_less_than_shown(request.POST, **retention_form.cleaned_data)
        if action != "preview" and (not due["count"] or (action == "remove" and not asks_again)):
            _save(who, "retention.changed", retention_form.cleaned_data, **retention_form.cleaned_data)
            messages.success(request, "Saved.")
            return redirect("data", who.project.name)
        context |= {"due": due, "asks_again": asks_again}
    return render(request, "settings/data.html", context, status=422 if masks.errors or retention_form.errors else 200)


def _keeps_less_than_shown(form: QueryDict, retention_days: int | None, archive: bool) -> bool:
    """Whether the fields were changed after the dry run, so that more would be lost than the admin agreed to."""
    shown_days = parameters.number(form, "shown_days")
    if shown_days is None or retention_days is None:
        return False
    return retention_days < shown_days or ("shown_archive" in form and not archive)


def _save(who: Principal, type: str, logged: JsonObject, **values: Any) -> None:
    with log.writing(who.project, who.by) as transaction:
        transaction.open(PROJECT_LOG).add(project_log.event(type, logged))
        ProjectSettings.objects.update_or_create(project=who.project, defaults=values)


def _mask_sample(paths: list[str], patterns: list[str], sample: str) -> JsonObject:
    try:
        event = Event(type="tool.called", data={"args": loads(sample)})
        check_size(event)
    except Problem:
        event = Event(type="tool.called", data={"args": sample})
    masked = Masker(b"trial", paths, patterns).mask(event)
    return {"value": masked.event.data["args"], "lengths": masked.lengths} if masked else {"lengths": {}}


def _due_for_removal(who: Principal, days: int | None) -> JsonObject:
    if days is None:
        return {"count": 0}
    runs = retention.due(who.project, days)
    return runs.aggregate(count=Count("pk"), records=Sum("last_seq")) | {"first": runs[:8], "days": days}
