"""The steering buttons and budgets in a run's header."""

import re

from approvals import policies
from tests.support.console import HTMX, words

RUN = "/p/default/runs/r/"


def steer(person, action, **form):
    return person.pages.post(f"{RUN}steer/", {"action": action, **form}, headers=HTMX)


def buttons(response):
    return re.findall(r'<button id="steer-\w+"[^>]*>(\w+)<', response.text)


def test_the_buttons_follow_the_run(runtime, approver, viewer):
    runtime.append("r", {"type": "run.started"})
    assert buttons(approver.pages.get(RUN)) == ["Pause", "Halt", "Revert", "Note"]
    assert buttons(viewer.pages.get(RUN)) == buttons(viewer.pages.get(f"{RUN}controls/")) == []
    assert "live:run" in steer(approver, "pause")["HX-Trigger"]
    assert buttons(approver.pages.get(f"{RUN}controls/")) == ["Resume", "Halt", "Revert", "Note"]
    assert runtime.read("runs/r")["control"] == "pause"
    steer(approver, "halt", reason="<b>Rogue")
    assert buttons(approver.pages.get(f"{RUN}controls/")) == ["Resume", "Revert", "Note"]
    assert "Halted by approver: <b>Rogue" in words(viewer.pages.get(RUN))
    steer(approver, "resume")
    assert runtime.append("r", {"type": "run.completed"})["control"] == "continue"
    assert buttons(approver.pages.get(RUN)) == ["Revert", "Note"]


def test_revert_goes_to_the_step_or_the_last_checkpoint(runtime, approver):
    def set_to(value):
        return {"type": "state.changed", "change": {"snapshot": value}}

    runtime.append("r", set_to("first"), set_to("second"))
    assert "no checkpoint" in words(steer(approver, "revert", target="checkpoint", to="1"), 422)
    runtime.append("r", {"type": "checkpoint"}, set_to("third"))
    for to in ("", "x", "99", "-1"):
        assert steer(approver, "revert", target="step", to=to).status_code == 422

    steer(approver, "revert", target="checkpoint", to="1")
    assert runtime.read("runs/r/state")["state"] == "second"
    steer(approver, "revert", target="step", to="1")
    assert runtime.read("runs/r/state")["state"] == "first"


def test_only_an_approvers_post_steers(runtime, approver, viewer, outsider):
    runtime.append("r", {"type": "run.started"})
    assert approver.pages.get(f"{RUN}steer/", {"action": "halt"}).status_code == 405
    assert [steer(person, "halt").status_code for person in (viewer, outsider)] == [403, 404]
    assert [steer(approver, action).status_code for action in ("note", "explode")] == [422, 422]
    assert approver.pages.post(f"{RUN}steer/", {"action": "note", "reason": "Seen"}).url == RUN
    assert [(each["type"], each["by"]) for each in runtime.records("r")[1:]] == [("console.noted", "user:approver")]


def test_the_header_shows_the_tightest_budgets_and_which_was_passed(project, runtime, viewer):
    policies.save(project, "[budget]\nsteps = 2\ntokens = 5000\nseconds = 600", by="cli")
    usage = {"type": "model.responded", "data": {"usage": {"input_tokens": 200, "output_tokens": 50}}}
    runtime.append("r", {"type": "run.started", "data": {"budget": {"steps": 9, "tokens": 1000}}}, usage)
    said = words(viewer.pages.get(RUN))
    assert re.search("1 of 2 steps 250 of 1,000 tokens .+s of 10 ?m", said)

    runtime.append("r", usage, usage)
    said = words(viewer.pages.get(f"{RUN}controls/"))
    assert "Halted by Foldline: The budget of 2 steps was passed" in said
    assert "3 of 2 steps, over budget" in said


def test_a_revert_that_would_change_nothing_says_so(runtime, approver):
    runtime.append("r", {"type": "state.changed", "change": {"snapshot": 1}}, {"type": "message"})
    assert "nothing to revert" in words(steer(approver, "revert", target="step", to="1"), 422)
    assert runtime.read("runs/r")["last_seq"] == 2
