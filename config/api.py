"""The HTTP API, assembled from the apps' routers."""

from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import ValidationError
from ninja.operation import Operation

from approvals import api as approvals
from approvals.stats import api as stats
from runs.api import events, exports, failures, imports, prompt, search, state
from runs.core.problems import Problem
from runs.web.auth import BearerKey
from runs.web.replies import problem_reply

# Clients that are generated from the OpenAPI document call a route by its operation id, which holds a module's name.
_RELEASED_MODULE_NAMES = {"runs_api_search_": "runs_api_finding_", "runs_api_state_": "runs_api_reads_"}


class Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        name = super().get_openapi_operation_id(operation)
        for now, released in _RELEASED_MODULE_NAMES.items():
            name = name.replace(now, released)
        return name


api = Api(title="Foldline", version="1", auth=BearerKey(), docs_url=None, urls_namespace="api")
for module in (events, exports, search, failures, imports, state, prompt, approvals, stats):
    api.add_router("", module.router)


@api.exception_handler(ValidationError)
def bad_parameter(request: HttpRequest, error: ValidationError) -> HttpResponse:
    causes = "; ".join(f"{cause['loc'][-1]}: {cause['msg']}" for cause in error.errors)
    return problem_reply(Problem("bad_parameter", f"A parameter is wrong. {causes}."))
