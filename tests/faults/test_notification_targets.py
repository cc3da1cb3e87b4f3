"""Targets that never finish their answer."""

import socket
import threading
import time
from contextlib import suppress

import pytest

from approvals.models import Delivery, Target
from approvals.notifications import outbox, sender, sender_process
from tests.approvals.test_notifications import add, receiver  # noqa: F401
from tests.support.servers import eventually

pytestmark = pytest.mark.once


@pytest.mark.parametrize(("kind", "scheme"), [("webhook", "http"), ("apprise", "json")])
def test_silent_targets_delay_no_other(admin, runtime, receiver, kind, scheme):  # noqa: F811
    with socket.create_server(("127.0.0.1", 0)) as silent:
        add(admin, kind, f"{scheme}://127.0.0.1:{silent.getsockname()[1]}/")
        target = Target.objects.get()
        for number in range(40):
            target.pk, target.name = None, f"Silent {number}"
            target.save()
        runtime.ask("r", "a", tool="refund")
        outbox.dispatch()
        add(admin, kind, f"{scheme}://{receiver.address}/")
        runtime.ask("r", "b", tool="refund")

        eventually(lambda: outbox.dispatch() or Delivery.objects.exclude(sent_at=None).exists())

        assert Delivery.objects.filter(attempts__gt=0).count() == len(receiver.received) == 1
    outbox.finish(60)


def test_a_target_that_answers_a_byte_at_a_time_is_cut_off(admin, runtime, settings, monkeypatch):
    def trickle():
        with suppress(OSError), door.accept()[0] as caller:
            caller.sendall(b"HTTP/1.1 200 OK\r\nX-Endless: ")
            for _ in range(600):
                caller.sendall(b"x")
                time.sleep(0.1)

    settings.FOLDLINE_NOTIFY_PRIVATE = True
    with socket.create_server(("127.0.0.1", 0)) as door:
        add(admin, "webhook", f"http://127.0.0.1:{door.getsockname()[1]}/")
        monkeypatch.setattr(sender, "LONGEST_JOB", 1)
        monkeypatch.setattr(sender, "_SPARE_SECONDS", 3600)  # The job itself must end.
        threading.Thread(target=trickle, daemon=True).start()
        runtime.ask("r", "a", tool="refund")
        outbox.dispatch()
        outbox.finish(20)

    assert Delivery.objects.get().error == sender_process.TOO_SLOW
