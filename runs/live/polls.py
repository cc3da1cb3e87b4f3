"""Long polls. The wait happens here, where it costs no thread; the ordinary route then gives the answer."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import Error

from accounts.access import Principal
from runs.api.auth import key_holder
from runs.core.problems import Problem
from runs.live import hub, presence
from runs.live.asgi import Application, Receive, Scope, Send, header, in_pool, query
from runs.selectors.runs import get_run

LONGEST_WAIT = 60.0

# Given who asks and the route's and the query's parameters, whether there is an answer.
Ready = Callable[[Principal, dict[str, str]], bool]


def has_events(who: Principal, parameters: dict[str, str]) -> bool:
    return get_run(who.project, parameters["run"]).last_seq > int(parameters.get("after", 0))


class LongPoll:
    def __init__(self, route: Application, ready: Ready) -> None:
        self._route, self._ready = route, ready

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        parameters = query(scope) | scope["url_route"]["kwargs"]
        if scope["method"] != "GET" or "wait" not in parameters:
            return await self._route(scope, receive, send)
        waiting = asyncio.ensure_future(self._wait(header(scope, b"authorization"), parameters))
        leaving = asyncio.ensure_future(_disconnect(receive))
        try:
            await asyncio.wait([waiting, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            waiting.cancel()
            has_left = not leaving.cancel()
        if not has_left:
            await self._route(scope, _empty_body, send)
        return None

    async def _wait(self, authorization: str | None, parameters: dict[str, str]) -> None:
        # On any error the wait is over: the route meets the same one, and knows how to say it.
        with suppress(Problem, Error, ValueError, TimeoutError):
            seconds, run = float(parameters["wait"]), parameters["run"]
            if not seconds > 0:
                return
            async with asyncio.timeout(min(seconds, LONGEST_WAIT)):
                who = await in_pool(key_holder, authorization)
                with (
                    hub.subscribe(who.project.pk, hub.run_topic(run)) as subscription,
                    presence.listening(who, run, parameters.get("approval")),
                ):
                    while not (hub.stopping.is_set() or await in_pool(self._ready, who, parameters)):
                        if hub.ACCESS in await subscription.wait() and not hub.stopping.is_set():
                            who = await in_pool(key_holder, authorization)


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _empty_body() -> dict[str, Any]:
    return {"type": "http.request"}
