"""Takes what Slack sends over a socket. It is acknowledged in time whatever the database does."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import msgspec
from django.core.exceptions import PermissionDenied
from django.db import close_old_connections

from approvals.slack import api, blocks, clicks, links, modals
from approvals.slack.payloads import Click, Command, Submission
from runs.core.json.values import JsonObject
from runs.core.problems import Problem, unavailable
from runs.store.database import is_outage

Acknowledge = Callable[[JsonObject | None], None]

FORM_SECONDS = 2.0  # Slack waits for three.
SLOW = "Foldline is slow, and has not confirmed this yet. Send it again to find out: it counts only once."

logger = logging.getLogger(__name__)
_pool = ThreadPoolExecutor(4, "slack-clicks")


def receive(kind: str, payload: JsonObject, acknowledge: Acknowledge) -> None:
    """It returns at once, and leaves the work to a thread."""
    if payload.get("type") != "view_submission":
        acknowledge(None)
        _pool.submit(_on_a_thread, lambda: handle(kind, payload))
        return
    # Errors on a form's fields can only go in its acknowledgement, so that waits for them as long as it may.
    first = threading.Lock()

    def once(reply: JsonObject | None) -> None:
        if first.acquire(blocking=False):
            timer.cancel()
            acknowledge(reply)

    timer = threading.Timer(FORM_SECONDS, once, [_errors({modals.FIRST_FIELD: SLOW})])
    timer.start()
    _pool.submit(_on_a_thread, lambda: once(handle_form(payload)))


def _on_a_thread(work: Callable[[], None]) -> None:
    try:
        work()
    except Exception as error:
        logger.warning("Cannot reply in Slack: %s", error)
    finally:
        close_old_connections()


def handle(kind: str, payload: JsonObject) -> None:
    """Act on a click or a command. What there is to say goes to its sender alone."""
    words, page = "", ""
    try:
        if kind == "slash_commands":
            words = links.on_command(msgspec.convert(payload, Command))
        elif payload.get("type") == "block_actions":
            clicks.on_click(msgspec.convert(payload, Click))
    except Exception as error:
        words, page = _refusal(error), error.page if isinstance(error, clicks.NotLinked) else ""
    if words and (url := payload.get("response_url")):
        api.tell(url, blocks.notice(words, *([blocks.link(page, "Get a code to link it")] if page else [])))


def handle_form(payload: JsonObject) -> JsonObject | None:
    """Act on a form, and return its acknowledgement. A refusal leaves it open, with all that was typed."""
    try:
        clicks.on_submission(msgspec.convert(payload, Submission))
    except modals.BadFields as bad:
        return _errors(bad.errors)
    except Exception as error:
        return _errors({modals.FIRST_FIELD: _refusal(error)})
    return None


def _errors(by_block: dict[str, str]) -> JsonObject:
    shown = {block: blocks.one_line(words[:1000]) for block, words in by_block.items()}
    return {"response_action": "errors", "errors": shown}


def _refusal(error: Exception) -> str:
    if isinstance(error, Problem | PermissionDenied):
        return str(error).replace(" by user:", " by ")
    if isinstance(error, msgspec.ValidationError):
        return "Foldline cannot read what Slack sent. Decide in Foldline."
    if is_outage(error):
        return unavailable().detail
    logger.error("Cannot handle what Slack sent.", exc_info=error)
    return "Foldline met an error, which is in the server's log. Look at the request there."
