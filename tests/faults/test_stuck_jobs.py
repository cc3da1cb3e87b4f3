"""A background job that hangs shows in the health check and the metrics."""

import threading

from config import jobs
from tests.support.api import refusal
from tests.support.servers import eventually


def test_a_stuck_job_is_reported_until_it_moves(client, runtime, monkeypatch):
    released = threading.Event()

    def hang():
        released.wait(60)

    thread = jobs.JobThread(hang, 3600)
    monkeypatch.setattr(jobs, "threads", [thread])
    thread.start()
    assert client.get("/healthz").status_code == 200

    monkeypatch.setattr(jobs, "STUCK_SECONDS", 0)
    eventually(lambda: thread.is_stuck)
    assert refusal(client.get("/healthz")) == (503, "job_stuck")
    assert thread.name in client.get("/healthz").json()["detail"]
    assert "foldline_stuck_jobs 1.0" in runtime.get("/metrics").text

    released.set()
    eventually(lambda: client.get("/healthz").status_code == 200)
