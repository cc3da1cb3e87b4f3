"""Long polls. They wait here without holding a thread, and then the ordinary route sends the response."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import Error

from accounts.access import Principal
from runs.core.problems import Problem, unavailable
from runs.live import hub, presence, threads
from runs.live.threads import Application, Receive, Scope, Send, first_of, in_low_priority_pool, in_pool
from runs.selectors.runs import get_run
from runs.store import outages, wakeups
from runs.web.auth import key_holder
from runs.web.replies import problem_reply

LONGEST_WAIT = 60.0

# Whether the poll can be answered, given the caller and the parameters of the path and the query.
Ready = Callable[[Principal, dict[str, str]], bool]


def has_events(who: Principal, parameters: dict[str, str]) -> bool:
    return get_run(who.project, parameters["run"]).last_seq > int(parameters.get("after", 0))


class LongPoll:
    def __init__(self, route: Application, ready: Ready) -> None:
        self._route, self._ready = route, ready

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        parameters = threads.query(scope) | scope["url_route"]["kwargs"]
        seconds = _seconds(parameters.get("wait", "0"))
        if scope["method"] != "GET" or not seconds:
            return await self._route(scope, receive, send)
        has_begun = asyncio.Event()

        async def reply(message: dict[str, Any]) -> None:
            has_begun.set()
            await send(message)

        answer = asyncio.ensure_future(self._answer(scope, receive, reply, parameters, seconds))
        if await first_of(answered=answer, down=_overdue_in_outage(seconds, has_begun)) == "answered":
            return answer.result()
        return await _send_unavailable(send)

    async def _answer(
        self, scope: Scope, receive: Receive, send: Send, parameters: dict[str, str], seconds: float
    ) -> None:
        waiting = self._wait(threads.header(scope, b"authorization"), parameters)
        ending = await first_of(disconnect=_disconnect(receive), ready=waiting, timeout=_timeout(seconds))
        if ending != "disconnect":
            await self._route({**scope, "is_low_priority": ending == "timeout"}, _empty_body, send)

    async def _wait(self, authorization: str | None, parameters: dict[str, str]) -> None:
        # Any error ends the wait. The route then meets the same error, and reports it.
        with suppress(Problem, Error, ValueError):
            who, run = await in_low_priority_pool(key_holder, authorization), parameters["run"]
            with (
                hub.subscribe(who.project.pk, wakeups.run_topic(run)) as subscription,
                presence.listening(who, run, parameters.get("approval")),
            ):
                on_thread = in_low_priority_pool
                while not (hub.stopping.is_set() or await on_thread(self._ready, who, parameters)):
                    is_access_check = wakeups.ACCESS in await subscription.wait()
                    on_thread = in_low_priority_pool if is_access_check else in_pool
                    if is_access_check and not hub.stopping.is_set():
                        who = await in_low_priority_pool(key_holder, authorization)


def _seconds(wait: str) -> float:
    """Parse `wait`. An invalid value gives 0, and the route reports the error."""
    try:
        return min(float(wait), LONGEST_WAIT) if float(wait) > 0 else 0
    except ValueError:
        return 0


async def _timeout(seconds: float) -> None:
    """Sleep, then queue, so that polls that began together end one at a time. A queued poll can still be woken."""
    await asyncio.sleep(seconds)
    await threads.wait_for_low_priority_slot()


async def _overdue_in_outage(seconds: float, has_begun: asyncio.Event) -> None:
    """Return once the time is up and the database is down. The threads may then all be waiting for it."""
    await asyncio.sleep(seconds)
    while has_begun.is_set() or not outages.is_down():
        await asyncio.sleep(0.25)


async def _send_unavailable(send: Send) -> None:
    response = problem_reply(unavailable())
    response.headers["Cache-Control"] = "no-store"
    headers = [(name.encode(), value.encode()) for name, value in response.items()]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": response.content})


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _empty_body() -> dict[str, Any]:
    return {"type": "http.request"}
