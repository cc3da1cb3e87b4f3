"""WebSockets: a run's records for programs, and wake-ups for pages."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import Any

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib.auth import get_user
from django.db import Error
from django.http import HttpRequest, parse_cookie
from django.http.request import split_domain_port, validate_host

from accounts import access
from accounts.access import Principal
from runs.core.events.run_ids import check_run_id
from runs.core.json.values import dumps
from runs.core.problems import Problem, forbidden, not_found, unavailable
from runs.live import hub, presence
from runs.live.threads import header, in_low_priority_pool, in_pool, query
from runs.models import Run
from runs.selectors.records import page_after
from runs.store import wakeups
from runs.web.auth import key_holder
from runs.web.host_errors import bad_host, bad_origin

logger = logging.getLogger("foldline")

ACCESS_ENDED = 4403
TRY_AGAIN = 4503
_BATCH_RECORDS = 100
_BATCH_CHARACTERS = 1_000_000


class Socket(AsyncWebsocketConsumer):  # type: ignore[misc]
    """Authenticates with `identify`, then runs `follow` until either side closes. This base class rejects everyone."""

    _task: asyncio.Future[None] | None = None

    def identify(self) -> Principal:
        raise not_found("There is no socket at this URL.")

    async def follow(self, who: Principal) -> None:
        raise NotImplementedError

    @property
    def route(self) -> dict[str, str]:
        return dict(self.scope["url_route"]["kwargs"])

    async def connect(self) -> None:
        try:
            host = header(self.scope, b"host") or "localhost"
            if not validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS):
                raise bad_host(host)
            who = await in_low_priority_pool(self.identify)
        except (Problem, Error) as error:
            problem = error if isinstance(error, Problem) else unavailable()
            logger.info("Refused a socket: %s", problem)
            # The built-in server answers the handshake with the problem. Any other ASGI server sends a bare 403.
            await self.base_send({"type": "websocket.close", "problem": problem})
            return
        await self.accept()
        self._task = asyncio.ensure_future(self._close_after(self.follow(who)))

    async def _close_after(self, following: Coroutine[Any, Any, None]) -> None:
        code = TRY_AGAIN
        try:
            await following
        except Problem:
            code = ACCESS_ENDED
        except Exception:
            logger.exception("A socket failed")
        await self.close(code)

    async def disconnect(self, code: int) -> None:
        if self._task:
            self._task.cancel()

    async def next_wakeup(self, subscription: hub.Subscription) -> set[str]:
        """Wait for a wake-up, and check access again if it may have changed."""
        topics = await subscription.wait()
        if wakeups.ACCESS in topics:
            with suppress(Error):  # While storage is down nothing can be read either.
                await in_low_priority_pool(self.identify)
        return topics


class RecordSocket(Socket):
    """Sends a run's records in order, one to a frame. It waits for a run that does not exist yet."""

    def identify(self) -> Principal:
        after = query(self.scope).get("after", "0")
        if not (after.isascii() and after.isdecimal() and len(after) < 10):
            raise Problem("bad_parameter", "after must be a seq, or 0.")
        check_run_id(self.route["run"])
        return key_holder(header(self.scope, b"authorization"))

    async def follow(self, who: Principal) -> None:
        slug, seq = self.route["run"], int(query(self.scope).get("after", 0))
        is_behind = False
        with hub.subscribe(who.project.pk, wakeups.run_topic(slug)) as subscription, presence.listening(who, slug):
            while not hub.stopping.is_set():
                try:
                    frames, is_behind = await in_pool(self._read, who, slug, seq, is_behind)
                except Error:
                    await asyncio.sleep(1)
                    continue
                for frame in frames:
                    await self.send(frame)
                seq += len(frames)
                if not is_behind:
                    await self.next_wakeup(subscription)

    def _read(self, who: Principal, slug: str, seq: int, is_behind: bool) -> tuple[list[str], bool]:
        """Return a batch of bounded size, and whether more follows it."""
        if is_behind:  # A reader that is catching up waits for no wake-up, so it checks its access here.
            self.identify()
        run = Run.objects.filter(project=who.project, slug=slug).first()
        if run is None:
            return [], False
        frames = page_after(run, seq, _BATCH_RECORDS, _BATCH_CHARACTERS)
        return frames, seq + len(frames) < run.last_seq


class PageSocket(Socket):
    """Notifies a page which of `runs`, `run` and `approvals` to read again. The first frame names all three."""

    turn = hub.Turn.PAGE

    def identify(self) -> Principal:
        origin = header(self.scope, b"origin") or ""
        if origin not in settings.CSRF_TRUSTED_ORIGINS and origin.partition("://")[2] != header(self.scope, b"host"):
            raise bad_origin(origin)
        request, session_key = HttpRequest(), self.cookies.get(settings.SESSION_COOKIE_NAME)
        request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
        user_id = get_user(request).pk
        who = access.for_member(user_id, self.route["project"]) if user_id else None
        if who is None:
            raise forbidden("forbidden", "Sign in as a member of this project.")
        return who

    @cached_property
    def cookies(self) -> dict[str, str]:
        return parse_cookie(header(self.scope, b"cookie") or "")

    async def frame(self, who: Principal, changed: list[str]) -> dict[str, Any]:
        return {"changed": changed}

    async def follow(self, who: Principal) -> None:
        run = wakeups.run_topic(query(self.scope).get("run", ""))
        names = {wakeups.RUNS: "runs", run: "run", wakeups.APPROVALS: "approvals"}
        with hub.subscribe(who.project.pk, *names, turn=self.turn) as subscription:
            topics = set(names)
            while not hub.stopping.is_set():
                if changed := [name for topic, name in names.items() if topic in topics]:
                    await self.send(dumps(await self.frame(who, changed)).decode())
                topics = await self.next_wakeup(subscription)
                if wakeups.ACCESS in topics:  # A change to a member may have stopped a vote counting.
                    topics = topics | {wakeups.APPROVALS}
