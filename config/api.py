"""The HTTP API, put together from the apps' routers."""

from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import ValidationError

from approvals import api as approvals
from runs.api import events, exports, finding, imports, reads
from runs.api.auth import BearerKey
from runs.api.replies import problem_reply
from runs.core.problems import Problem

api = NinjaAPI(title="Foldline", version="1", auth=BearerKey(), docs_url=None, urls_namespace="api")
for module in (
    events,
    exports,
    finding,
    imports,
    reads,
    approvals,
):
    api.add_router("", module.router)


@api.exception_handler(ValidationError)
def bad_parameter(request: HttpRequest, error: ValidationError) -> HttpResponse:
    causes = "; ".join(f"{cause['loc'][-1]}: {cause['msg']}" for cause in error.errors)
    return problem_reply(Problem("bad_parameter", f"A parameter is wrong. {causes}."))
