"""Requests generated from the OpenAPI document, well formed and not: none gives a 500 or hangs."""

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from config.api import api

SCHEMA = schemathesis.openapi.from_dict(dict(api.get_openapi_schema(path_prefix="/api/v1/")))
OPERATIONS = [found.ok() for found in SCHEMA.get_all_operations()]


@pytest.fixture(scope="module")
def known(server):
    """Real values for some of the requests, or nearly all would end at "no such run"."""
    server.api().append("known", {"type": "run.started", "change": {"snapshot": {"a": [1, {"b": "c"}]}}})
    server.api().ask("known", "known", tool="refund", args={"amount": 5})
    return "known"


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.label)
def test_no_request_fails_the_server(server, known, operation):
    cases = st.one_of(*(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode))

    @settings(max_examples=25, phases=[Phase.generate])
    @given(cases, st.sampled_from([True, True, False]), st.sampled_from(["admin", "runtime"]))
    def send(case, is_known, name):
        if is_known:
            case.path_parameters = dict.fromkeys(case.path_parameters or (), known)
        if isinstance(case.query, dict) and "wait" in case.query:
            case.query["wait"] = 0.01  # Waiting when asked to is no hang.
        response = case.call(base_url=server.url, headers=server.api(name).headers, timeout=30)
        assert response.status_code < 500, server.log.read_text()[-3000:]

    send()
