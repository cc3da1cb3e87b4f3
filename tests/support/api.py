"""One way to call the API, whether in this process or on a real server."""

import json

from django.test import Client


class Api:
    """Paths are relative to /api/v1/ unless they start with a slash. Bodies that are not text go as JSON."""

    def __init__(self, token, http=None):
        self.token = token
        self.http = http
        self.headers = {"Authorization": f"Bearer {token}"}

    def get(self, route, /, **query):
        route = self._route(route)
        if self.http:
            return self.http.get(route, params=query or None, headers=self.headers)
        return Client().get(route, query, headers=self.headers)

    def post(self, route, body=None, /, **query):
        route = self._route(route)
        if not isinstance(body, bytes | str):
            body = json.dumps({} if body is None else body)
        if self.http:
            return self.http.post(route, content=body, params=query or None, headers=self.headers)
        return Client().post(route, body, "application/json", headers=self.headers, query_params=query)

    def read(self, route, /, **query):
        """The JSON of a GET that must succeed."""
        return _succeeded(self.get(route, **query))

    def send(self, route, body=None, /, **query):
        """The JSON of a POST that must succeed."""
        return _succeeded(self.post(route, body, **query))

    def append(self, run, *events, **query):
        return self.send(f"runs/{run}/events", list(events), **query)

    def records(self, run):
        return self.read(f"runs/{run}/events", limit=10_000)["events"]

    def ask(self, run, id, **request):
        return self.send(f"runs/{run}/approvals", {"id": id, **request})

    def decide(self, approval, decision="approve", **answer):
        """The response to a decision on an approval as it was read."""
        route = f"runs/{approval['run']}/approvals/{approval['id']}/decision"
        return self.post(route, {"decision": decision, "digest": approval["digest"], **answer})

    @staticmethod
    def _route(route):
        return route if route.startswith("/") else f"/api/v1/{route}"


def _succeeded(response):
    assert response.status_code == 200, response.content[:1000]
    return response.json()


def refusal(response):
    """The status and code of a problem document."""
    assert response.headers["Content-Type"] == "application/problem+json", response.content[:500]
    return response.status_code, response.json()["code"]
