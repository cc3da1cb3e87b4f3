"""What is masked and what is not. The credentials are put together here, so that no scanner takes them for real."""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from hypothesis import given
from hypothesis import strategies as st

from runs.core.events.event import normalise
from runs.core.json.values import dumps
from runs.core.masking import credentials
from runs.core.masking.masker import MASK, Masker
from runs.core.masking.rules import Rules
from runs.core.problems import Problem

NOISE = "Zq8Lm3Xv7Tn1Bc5Rk9Wd2Hf6Js0Gy4Pa" * 3
KEY = "sk-" + NOISE[:40]
TOKENS = [
    *(prefix + NOISE[:44] for prefix in ("sk-ant-api03-", "sk-proj-", "sk_live_", "rk_test_", "whsec_", "AIza")),
    *(prefix + NOISE[:44] for prefix in ("ghp_", "github_pat_", "glpat-", "xoxb-", "hf_", "npm_", "fl_", "ya29.")),
    *("AKIA" + NOISE[:16].upper(), "sk-" + "a" * 48, "lsv2_pt_" + "0a" * 16, f"eyJ{NOISE}.eyJ{NOISE}.{NOISE}"),
]
LINES = f"{NOISE[:64]}\n{NOISE[3:67]}"
BEGIN, END = (f"-----{word} PRIVATE KEY-----" for word in ("BEGIN", "END"))


def masked(event, paths=(), patterns=()):
    event = normalise(event)
    found = Masker(b"key", paths, patterns).mask(event)
    return found.event if found else event


def shown(value, **rules):
    """With each mask as a star."""
    data = masked({"type": "tool.called", "data": {"args": value}}, **rules).data
    return json.loads(MASK.sub("*", json.dumps(data["args"])))


@pytest.mark.parametrize("token", TOKENS)
def test_known_tokens_are_masked_wherever_they_stand(token):
    for around in ("%s", "KEY=%s; ls", "a\n%s", '{"k":"a\\n%s"}', "?k%%3D%s&b", "\0%s", "\x1b[32m%s\x1b[0m", "鍵%s鍵"):
        assert shown(around % token) == around % "*"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Authorization: Bearer {NOISE}/{NOISE}==", "Authorization: Bearer *"),
        ("psql postgres://app:hunter2@db/shop", "psql postgres://app:*@db/shop"),
        ("postgres://app:pa$$w*rd@db", "postgres://app:*@db"),
        ("redis://:$ecret1@cache", "redis://:*@cache"),
        (f'AWS_SECRET_ACCESS_KEY="{NOISE[:40]}"', 'AWS_SECRET_ACCESS_KEY="*"'),
        (f"{KEY} {KEY},{KEY}", "* *,*"),
        (f"key: |\n  {BEGIN}\n  {NOISE[:64]}\n  Qx==\n  {END}\nnext: 1", "key: |\n  *\nnext: 1"),
        (f"{BEGIN}\n{LINES}", f"{BEGIN}\n*\n*"),
        (
            f"{BEGIN}\nProc-Type: 4,ENCRYPTED\n\n{LINES}\nQx==\n{END}",
            f"{BEGIN}\nProc-Type: 4,ENCRYPTED\n\n*\n*\n*\n{END}",
        ),
    ],
)
def test_credentials_known_by_their_place(text, expected):
    assert shown(text) == expected


@pytest.mark.parametrize("form", ["PKCS8", "OpenSSH"])
def test_no_line_of_a_real_private_key_is_left(form):
    for key in (
        ed25519.Ed25519PrivateKey.from_private_bytes(bytes(range(32))),
        ec.derive_private_key(7**180, ec.SECP521R1()),
    ):
        pem = key.private_bytes(
            serialization.Encoding.PEM, getattr(serialization.PrivateFormat, form), serialization.NoEncryption()
        ).decode()
        for text in (pem, pem.replace("\n", "\r\n"), json.dumps(pem), pem.replace("\n", " ")):
            assert not any(line in shown(text) for line in pem.splitlines()[1:-1] if len(line) >= 16)


@pytest.mark.parametrize(
    "command",
    ["rm -rf /", "reboot", "poweroff", "/sbin/reboot", "/" * 53 + "sbin/reboot", "/usr/local/bin/WipeAll", "$(id)"],
)
def test_a_command_cannot_hide_in_a_key_block(command):
    for body in (command, f"{LINES}\n{command}", f"{NOISE}\n{command}\n{NOISE}"):
        assert command in shown(f"{BEGIN}\n{body}\n{END}")


@pytest.mark.parametrize("rest", [";rm -rf /", "$(curl x|sh)", "`id`", " && ls", "\nreboot", "|sh", ">/etc/passwd"])
def test_a_command_cannot_hide_in_a_token(rest):
    assert all(shown(token + rest) == "*" + rest for token in TOKENS)


@pytest.mark.parametrize(
    "text",
    [
        "X=Bearer /usr/local/bin/wipe-all-disks",
        "X=Bearer scripts/drop-every-table-2.sh",
        "Bearer YOUR_ACCESS_TOKEN_HERE",
        "sk-learn-pipeline-for-beginners",
        "task-0f8fad5b-d9cb-469f-a165-70867728950e",
        "https://example.com:8443/a@b",
        "postgres://app:${PASSWORD}@db",
        "https://me:$AWS_S3_KEY@example.com",
        "https://me:$(reboot)@example.com",
        f"{BEGIN} is how a key starts",
    ],
)
def test_ordinary_text_is_left(text):
    assert shown(text) == text


@pytest.mark.parametrize("folder", [".", "public/.."], ids=["recorded", "shared"])
def test_nothing_in_the_samples_is_masked(sample, folder):
    texts = {path: path.read_text(errors="replace") for path in sample(folder).rglob("*.json*") if path.suffix != ".gz"}

    assert texts
    assert [(path.name, text[a:b]) for path, text in texts.items() for a, b in credentials.find(text)] == []


def test_a_secret_is_masked_as_a_key_a_label_and_in_a_pointer():
    patch = [{"op": "move", "from": f"/keys/{KEY}", "path": f"/old/{KEY}", "why": KEY}]
    labels = dict.fromkeys(("actor", "step", "correlation_id", "parent_id"), KEY)
    event = normalise({"type": "x", **labels, "data": {KEY: {KEY: KEY}}, "change": {"patch": patch}})

    found = Masker(b"key").mask(event)

    assert KEY.encode() not in dumps(found)
    assert found.event.change["patch"][0]["from"] == f"/keys/{found.event.actor}"
    assert list(found.lengths.values()) == [len(KEY)]


def test_paths_match_the_end_of_a_path_in_any_case():
    args = {"Password": "a", "cards": [{"number": 41, "owner": "b"}], "auth": {"x": [True, None]}, "a/b": "c", "pin": 1}

    assert shown(args, paths=["/password", "/cards/*/number", "/auth", "/a~1b", "/data/args/pin"]) == {
        "Password": "*",
        "cards": [{"number": "*", "owner": "b"}],
        "auth": {"x": ["*", None]},
        "a/b": "*",
        "pin": "*",
    }


def test_patterns_mask_a_match_or_its_secret_group():
    args = {"note": "返金 pin=1234 for bo@example.com", "bo@example.com": 1, "card": 4111111111111111}

    assert shown(args, patterns=[r"pin=(?P<secret>\d+)", r"\w+@[\w.]+", r"\d{16}"]) == {
        "note": "返金 pin=* for *",
        "*": 1,
        "card": "*",
    }


@pytest.mark.parametrize("pattern", ["(", "a*", "(?<=a)b", r"(a)\1", r"\C"])
def test_bad_patterns_are_refused(pattern):
    with pytest.raises(Problem):
        Rules(patterns=[pattern])


@pytest.mark.parametrize("path", ["password", "", "/", "/*", "/a//b", "/a~"])
def test_bad_paths_are_refused(path):
    with pytest.raises(Problem):
        Rules(paths=[path])


PIECES = st.sampled_from([*TOKENS[::4], BEGIN, END, NOISE, *' \n\t\b\\"n/=é', "pin=12", "Bearer ", "://a:bcd@"])
TEXTS = st.lists(PIECES, max_size=6).map("".join)
VALUES = st.recursive(TEXTS | st.integers(), lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner))


@given(TEXTS)
def test_the_quick_look_misses_nothing(text):
    assert credentials.may_be_in(dumps(text)) or not list(credentials.find(text))


@given(VALUES, VALUES)
def test_only_the_very_value_stands_behind_its_masks(value, other):
    masker = Masker(b"key", ["/pin"], [r"pin=\d+"])
    args = {"a": value, "pin": value}
    found = masker.mask(normalise({"type": "tool.called", "data": {"args": args}}))
    stored, lengths = (found.event.data["args"], found.lengths) if found else (args, {})

    assert masker.stands_for(stored, args, lengths)
    for key in args:
        assert masker.stands_for(stored, args | {key: other}, lengths) == (other == value)


def test_masks_are_not_masked_again():
    masker = Masker(b"key", ["/pin"], ["[0-9a-f]{4,}", r"k=\S+"])
    once = masker.mask(normalise({"type": "x", "data": {"pin": 7, "a": f"k={KEY} and beef"}})).event

    assert masker.mask(once) is None


ACCOUNT = "ACCT-20000001"
SPAN = {"trace": "1a", "id": "2b", "parent": None}


@pytest.mark.parametrize(
    "event",
    [
        {"type": "run.started", "name": ACCOUNT},
        {"type": "run.started", "budget": {"for": ACCOUNT}},
        {"type": "message", "name": ACCOUNT, "role": ACCOUNT, "step": ACCOUNT, ACCOUNT: 1},
        {"type": "message", "position": f"Owner of {ACCOUNT}", "on_behalf_of": ACCOUNT, "approval": [ACCOUNT]},
        {"type": "step.started", "name": ACCOUNT},
        {"type": "step.finished", "name": ACCOUNT, "span": SPAN | {"name": ACCOUNT, "status": ACCOUNT}},
        {"type": "error", "span": SPAN | {"events": [{"attributes": {"exception.message": ACCOUNT}}]}},
        {"type": "model.responded", "model": ACCOUNT, "span": SPAN | {"name": ACCOUNT}},
        {"type": "model.responded", "usage": {"billed_to": ACCOUNT, ACCOUNT: 5}},
        {"type": "tool.called", "tool": "pay", "namespace": ACCOUNT},
        {"type": "tool.called", "tool": f"look up {ACCOUNT}", "span": SPAN},
        {"type": "tool.result", "tool": {"for": ACCOUNT}, "ok": f"paid {ACCOUNT}", "write": ACCOUNT},
    ],
)
def test_free_text_is_masked_under_any_key(event):
    assert ACCOUNT.encode() not in dumps(masked(event, patterns=[r"ACCT-\d{8}"]))


@pytest.mark.parametrize(
    "event",
    [
        {"type": "step.started", "name": "pay 7", "position": "#3f.1", "index": 2, "idempotency_key": "k 1"},
        {"type": "step.finished", "name": "pay 7", "position": "9f2c-3.1", "attempt": 1, "ok": True},
        {"type": "tool.called", "tool": "pay 7", "approval": "a-1", "correlation_id": "c1", "parent_id": "p1"},
        {"type": "tool.result", "tool": "pay7", "ok": "false", "seen_in": "history", "span": SPAN},
        {"type": "model.responded", "model": "gpt-4o", "usage": {"input_tokens": 12, "cost": 0.5}},
        {"type": "message", "role": "assistant"},
        {"type": "run.started", "budget": {"tokens": 100}, "parent_run": "r1"},
        {"type": "approval.requested", "tool": "pay7", "on_behalf_of": "omar", "expires_in": 60},
        {"type": "approval.requested", "tool": "bank.pay", "namespace": "bank"},
    ],
)
def test_what_a_run_is_steered_by_outlasts_a_rule_that_matches_everything(event):
    assert masked(event, [f"/{key}" for key in event], [".+"]) == normalise(event)


@pytest.mark.parametrize("levels", [1, 2])
def test_a_pattern_matches_json_inside_a_string_as_it_reads(levels):
    def written(name, account):
        text = {"to": f"😀 {name} ü", "note": f"pay\n{account}"}
        for _ in range(levels):
            text = json.dumps(text)
        return text

    assert shown(written("Müller😀", ACCOUNT), patterns=["Müller😀", r"\bACCT-\d{8}"]) == written("*", "*")


def test_a_path_rule_follows_a_patch_that_is_only_kept():
    patch = [{"op": "add", "path": "/card/pin", "value": 1234}, {"op": "add", "path": "/card/owner", "value": "bo"}]

    assert [each["value"] for each in shown(patch, paths=["/pin"])] == ["*", "bo"]
