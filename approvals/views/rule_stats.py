"""The page that shows what people decided under each rule, and proposes narrower ones."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts.access import Principal
from accounts.decorators import page
from accounts.models import Role
from approvals import rule_stats
from approvals.core.proposals import LEAST_DECISIONS


@page(role=Role.ADMIN)
def rules_page(request: HttpRequest, who: Principal) -> HttpResponse:
    proposals, read = rule_stats.proposed(who.project)
    context = {"rules": rule_stats.of_rules(who.project), "proposals": proposals, "read": read}
    return render(
        request, "approvals/policy/decisions.html", {**context, "days": rule_stats.DAYS, "least": LEAST_DECISIONS}
    )
