"""JSON replies and RFC 9457 problem documents."""

from http import HTTPStatus

from django.http import HttpRequest, HttpResponse

from runs.core.json.values import Json, JsonObject, dumps, repair
from runs.core.problems import Problem, unavailable
from runs.store import outages


def is_api(request: HttpRequest) -> bool:
    return request.path_info.startswith(("/api/", "/v1/", "/ws/", "/healthz", "/metrics"))


def reply(value: Json) -> HttpResponse:
    return HttpResponse(dumps(value), content_type="application/json")


def outage() -> Problem:
    """The error for a request that storage failed, which says whether anything may have been stored."""
    return outages.truthful(unavailable())


def problem_document(problem: Problem) -> JsonObject:
    document = {
        "type": "about:blank",
        "title": HTTPStatus(problem.status).phrase,
        "status": problem.status,
        "code": problem.code,
        "detail": repair(str(problem)),
    }
    return document if problem.line is None else document | {"line": problem.line}


def problem_reply(problem: Problem) -> HttpResponse:
    body = dumps(problem_document(problem))
    response = HttpResponse(body, status=problem.status, content_type="application/problem+json")
    if problem.status in (429, 503):
        response.headers["Retry-After"] = "1"
    elif problem.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
