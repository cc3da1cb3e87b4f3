"""The policy editor."""

from collections import Counter
from importlib import resources
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.vary import vary_on_headers

from accounts.access import Principal
from accounts.decorators import HtmxHttpRequest, page
from accounts.models import Project, Role
from approvals import policies, policy_dry_run, rule_stats
from approvals.core import policy_file
from approvals.core.terms import ACTIONS
from approvals.models import PolicyVersion
from approvals.views.decisions import text_field
from runs.core.json.diff import Change, diff
from runs.core.problems import not_found
from runs.web import parameters

_VERSIONS_SHOWN = 20


def starter() -> str:
    return resources.files("approvals").joinpath("starter_policy.toml").read_text("utf-8")


@page(role=Role.ADMIN, methods=("GET", "HEAD", "POST"))
@vary_on_headers("HX-Request")
def editor(request: HtmxHttpRequest, who: Principal) -> HttpResponse:
    """Edit, check and save the policy. `from` and `proposal` load a draft. Only `save` changes it."""
    project, form = who.project, request.POST
    latest = policies.latest(project)
    text_in_force, version = (latest.text, latest.version) if latest else ("", 0)
    draft = text_field(form, "text") if "text" in form else _initial_text(request, project, text_in_force)
    context = {"draft": draft, "latest": latest, "base": version, "version": version, **_check(project, draft)}
    context["changes"] = _text_diff(text_in_force, draft)
    status = 200
    if "save" in form and "text" in form:
        if "errors" in context:
            status = 422
        elif parameters.number(form, "base") != version and draft != text_in_force:
            status = 409  # Someone saved while this draft was written. A second Save replaces theirs knowingly.
        else:
            return _save(request, who, draft, version)
    elif "base" in form:
        context["base"] = parameters.number(form, "base")
        context["is_behind"] = context["base"] != version and draft != text_in_force
    if request.htmx and status == 200:
        return render(request, "approvals/policy/check.html", context)
    versions = project.policies.defer("text").order_by("-version")[:_VERSIONS_SHOWN]
    return render(
        request, "approvals/policy/editor.html", {**context, "versions": versions, "status": status}, status=status
    )


def _initial_text(request: HttpRequest, project: Project, text_in_force: str) -> str:
    if request.GET.get("from") == "starter":
        return starter()
    if id := request.GET.get("proposal"):
        for proposal in (each for each in rule_stats.proposed(project)[0] if each.id == id):
            return proposal.draft
        raise not_found("That proposal no longer holds, since the policy or people's decisions have changed.")
    number = parameters.number(request.GET, "from")
    return text_in_force if number is None else _version(project, number).text


def _version(project: Project, number: int) -> PolicyVersion:
    if stored := project.policies.filter(version=number).first():
        return stored
    raise not_found(f"The project {project.name} has no policy of version {number}.")


def _text_diff(before: str, after: str) -> list[Change]:
    return diff({"policy": before}, {"policy": after}) if before else []


def _check(project: Project, draft: str) -> dict[str, Any]:
    try:
        policy = policy_file.check(draft)
    except policy_file.BadPolicy as bad:
        return {"errors": bad.errors}
    comparisons = policy_dry_run.dry_run(project, policy)
    now, drafted = Counter(each.now.action for each in comparisons), Counter(each.draft.action for each in comparisons)
    return {
        "rules": policy.rules,
        "limits": policy.limits,
        "warnings": policies.warnings_for(project, policy),
        "budget": policy_dry_run.compare_budgets(project, policy),
        "differing": [each for each in comparisons if each.differs],
        "unchanged": [each for each in comparisons if not each.differs],
        "totals": [(action, now[action], drafted[action]) for action in ACTIONS],
    }


def _save(request: HttpRequest, who: Principal, draft: str, replaced: int) -> HttpResponse:
    version = policies.save(who.project, draft, by=who.by).version
    messages.success(request, f"Version {version} is in force." if version != replaced else "Nothing has changed.")
    return redirect("policy", project=who.project.name)


@page(role=Role.ADMIN)
def version_page(request: HttpRequest, who: Principal, version: int) -> HttpResponse:
    stored = _version(who.project, version)
    earlier = who.project.policies.filter(version=version - 1).first()
    changes = _text_diff(earlier.text, stored.text) if earlier else []
    return render(request, "approvals/policy/version.html", {"stored": stored, "changes": changes})
