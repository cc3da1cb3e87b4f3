"""No piece of a secret outlasts an import, wherever a reader copies or cuts the text that holds it."""

import json

import pytest
from django.apps import apps

from runs.core.masking.masker import MASK, Masker
from runs.formats import registry
from runs.models import ProjectSettings, Run
from tests.audit.helpers import body, foldline, members, sql
from tests.formats.helpers import jsonl
from tests.importing.secret_logs import LOGS, PIN, claude_code, otlp

pytestmark = pytest.mark.once

ACCOUNT, PASSWORD, TOKEN = "QZXJWKVYQJZXKW", "Kq$Zj*Xw7VyJzQxWk", "Zq8Lm3Xv7Tn1Yk5Rw9Wz2Hj6Js0Gy4Px"
SECRETS = (f"ACCT-{ACCOUNT}", f"postgres://app:{PASSWORD}@db", f"sk-{TOKEN}")
# Each is full of one secret, so that a cut at any length goes through it in at least one of them.
TEXTS = [" ".join([f"{lead}{secret}"] + [secret] * 12) for secret in SECRETS for lead in ("", "for=you,=")]
PIECES = {each[at : at + 6].lower() for each in (ACCOUNT, PASSWORD, TOKEN, PIN) for at in range(len(each) - 5)}


@pytest.fixture
def rules(project):
    return ProjectSettings.objects.create(project=project, mask_paths=["/pin"], mask_patterns=["ACCT-[A-Z]{14}"])


def pieces_in(*contents):
    text = "\n".join(each if isinstance(each, str) else each.decode(errors="replace") for each in contents).lower()
    return {text[max(text.find(piece) - 60, 0) :][:80] for piece in PIECES if piece in text}


def tables():
    return [repr(sql(f"SELECT * FROM {model._meta.db_table}")) for model in apps.get_models()]


def test_every_format_has_a_log_here():
    assert {*LOGS, "export"} == set(registry.readers())


# Masking comes before storing, so one format is enough for PostgreSQL's tables and its search.
@pytest.mark.parametrize(
    "format", [name if name == "native" else pytest.param(name, marks=pytest.mark.once) for name in LOGS]
)
def test_no_piece_of_a_secret_is_stored_or_found(rules, runtime, format):
    for at, text in enumerate(TEXTS):
        runtime.send("imports", LOGS[format](text), format=format, run=f"r{at}")

    assert pieces_in(*tables()) == set()
    assert all(MASK.search(json.dumps(runtime.records(f"r{at}"))) for at in range(len(TEXTS)))
    for start in (ACCOUNT[:4], TOKEN[:4], PIN):
        assert runtime.read("search", q=start)["hits"] == runtime.read("runs", q=start)["runs"] == []


def test_no_piece_of_a_secret_is_on_a_page_or_in_an_export(rules, runtime, approver):
    for format, log in LOGS.items():
        runtime.send("imports", log(" ".join(SECRETS * 3)), format=format, run=format)
    runtime.send("/v1/traces", otlp(TEXTS[0]))
    pages = ["runs/", "runs/?q=postgres", "audit/", *(f"runs/{format}/?at=1" for format in LOGS)]

    shown = [body(approver.pages.get(f"/p/default/{page}")) for page in pages]

    assert pieces_in(*shown, *members(body(approver.get("evidence.zip"))).values(), *tables()) == set()
    assert b"masked " in shown[0]
    assert "intact" in foldline("verify")


def test_an_export_from_before_the_rules_is_masked_on_its_way_in(project, runtime):
    runtime.send("imports", LOGS["native"](TEXTS[0]), run="clear")
    exported = body(runtime.get("runs/clear/log.jsonl"))
    ProjectSettings.objects.create(project=project, mask_patterns=["ACCT-[A-Z]{14}"])

    assert runtime.send("imports", exported, run="copy")["format"] == "export"
    assert pieces_in(exported)
    assert pieces_in(json.dumps(runtime.records("copy"))) == set()


def test_a_title_is_cut_after_masking_and_never_through_a_mask(rules, runtime):
    prompt = f"Refund ACCT-{ACCOUNT} in the books at postgres://app:{PASSWORD}@db/shop before noon"
    runtime.send("imports", jsonl({"role": "user", "content": prompt}), run="r")

    start = runtime.records("r")[0]

    assert MASK.sub("*", start["data"]["name"]) == "Refund * in the books at postgres://app:…"
    assert (start["masked"], list(start["mask_lengths"].values())) == (["/data/name"], [19])


def test_a_title_is_hidden_with_the_prompt_that_it_comes_from(project, runtime):
    ProjectSettings.objects.create(project=project, mask_paths=["/content"])
    runtime.send("imports", jsonl({"role": "user", "content": "My diagnosis"}), run="r")

    assert MASK.fullmatch(Run.objects.get(slug="r").name)


@pytest.mark.parametrize("text", TEXTS[::2])
def test_an_edit_beside_a_secret_still_applies(rules, runtime, text):
    runtime.send("imports", claude_code(text), run="r")

    assert "DEBUG=off" in runtime.read("runs/r/state")["state"]["files"][".env"]
    assert runtime.read("runs/r/findings")["findings"] == []


def test_an_edit_far_from_a_secret_stays_small(rules, runtime):
    runtime.send("imports", claude_code(f"{'plain ' * 20}{SECRETS[2]}{' words' * 20}"), run="r")

    assert sum("edit" in record.get("change", {}) for record in runtime.records("r")) == 1


@pytest.mark.parametrize("was_cut_first", [True, False], ids=["by the first release", "by this one"])
def test_a_file_is_still_a_duplicate_of_its_earlier_import(rules, runtime, monkeypatch, was_cut_first):
    def imported():
        reports = [runtime.send("imports", log(" ".join(SECRETS * 3)), format=name) for name, log in LOGS.items()]
        return [(run["run"], run["appended"]) for report in reports for run in report["runs"]]

    with monkeypatch.context() as earlier:
        if was_cut_first:
            earlier.setattr(Masker, "remake", lambda self, event, excerpts, change: event)
        first = imported()
    rules.mask_patterns = ["postgres"]
    rules.save()

    assert imported() == [(run, 0) for run, _ in first]
