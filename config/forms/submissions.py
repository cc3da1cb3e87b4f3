"""The forms that have been sent, and for some minutes what each was answered. All servers share the table."""

import hashlib
import json
import time
import zlib
from datetime import timedelta

import msgspec
from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest

from accounts import clock, secret
from accounts.models import SentForm
from runs.store.database import write_transaction

OUTCOME_LIFETIME = timedelta(minutes=10)
WAIT_SECONDS = 20.0
_POLL_SECONDS = 0.05


class Outcome(msgspec.Struct):
    status: int
    headers: dict[str, str]
    cookies: list[str]
    content: bytes
    sessions: tuple[str, str]  # The session's cookie before and after. Signing in or out changes it.
    user: int | None


class Submission:
    """One form with one content. Other content under the same token is a correction, and so another submission."""

    def __init__(self, request: HttpRequest) -> None:
        files = [(name, [_identify(file) for file in chosen]) for name, chosen in request.FILES.lists()]
        content = json.dumps([request.get_full_path(), sorted(request.POST.lists()), files])
        # The token is part of the content and is stored nowhere, so a copy of the database opens no outcome.
        self._cipher = secret.cipher("foldline.forms.outcome", content)
        self._id = secret.digest("foldline.forms.id", content).hex()
        self._row = SentForm.objects.filter(pk=self._id)

    def take(self) -> bool:
        """Whether this request is the one to do the work. While another is doing it, wait for that to end."""
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            row = self._row.only("is_answered").first()
            if row is None and self._insert():
                return True
            if (row and row.is_answered) or time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_SECONDS)

    def _insert(self) -> bool:
        with write_transaction():
            return SentForm.objects.get_or_create(pk=self._id, defaults={"sent_at": clock.now()})[1]

    def release(self) -> None:
        with write_transaction():
            self._row.delete()

    def finish(self, outcome: Outcome | None) -> None:
        sealed = outcome and self._cipher.encrypt(zlib.compress(msgspec.msgpack.encode(outcome), 1)).decode()
        with write_transaction():
            self._row.update(is_answered=True, outcome=sealed, sent_at=clock.now())

    def outcome(self) -> Outcome | None:
        row = self._row.filter(sent_at__gt=clock.now() - OUTCOME_LIFETIME).first()
        if row is None or row.outcome is None:
            return None
        return msgspec.msgpack.decode(zlib.decompress(self._cipher.decrypt(row.outcome)), type=Outcome)


def _identify(file: "UploadedFile[bytes]") -> tuple[str | None, str]:
    digest = hashlib.sha256()
    for chunk in file.chunks():
        digest.update(chunk)
    file.seek(0)
    return file.name, digest.hexdigest()


def forget_old() -> None:
    """Erase old outcomes. That a form was sent is kept for as long as a session, and so an open page, can last."""
    now = clock.now()
    stale = SentForm.objects.filter(sent_at__lt=now - OUTCOME_LIFETIME, outcome__isnull=False)
    ended = SentForm.objects.filter(sent_at__lt=now - timedelta(seconds=settings.SESSION_COOKIE_AGE))
    if stale.exists() or ended.exists():
        with write_transaction():
            stale.update(outcome=None)
            ended.delete()
