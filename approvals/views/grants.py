"""The page that lists grants and revokes them."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from accounts.access import Principal
from accounts.decorators import page
from accounts.models import Role
from approvals import grant_list, grants
from runs.web import parameters

_A_PAGE = 50


@page()
def grants_page(request: HttpRequest, who: Principal) -> HttpResponse:
    status = parameters.choice(request.GET, "status", ("active", "ended")) or "active"
    if id := request.GET.get("id"):
        listed, following, status = grant_list.described(who.project, [grants.get(who.project, id)]), None, ""
    else:
        listed, following = grant_list.page(who.project, status, request.GET.get("cursor", ""), _A_PAGE)
    return render(request, "approvals/grants.html", {"grants": listed, "following": following, "status": status})


@page(Role.APPROVER, methods=("POST",))
def revoke(request: HttpRequest, who: Principal, grant: str) -> HttpResponse:
    grants.revoke(who, grant)
    messages.success(request, "The grant is revoked. The next such request waits for a person.")
    return redirect("grants", who.project.name)
