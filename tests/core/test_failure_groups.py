import random

import pytest

from runs.core.failures.headlines import error_text, headline
from runs.core.failures.patterns import key_of, pattern_of
from runs.core.failures.trends import Period, trend_of

TRACEBACK = """Traceback (most recent call last):
  File "/app/a.py", line 3, in pay
    charge()
OSError: first

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "/app/a.py", line 5, in pay
    raise Declined(card)
Declined: card 4242 has expired
See the docs."""


def pattern(error):
    return pattern_of(headline(error_text("tool.result", {"error": error})))


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("Order ORD-1042 not found at 2026-03-01T09:30:00.5+01:00", "Order <id> not found at <time>"),
        ("Expired on Sun, 01 Mar 2026 09:30:00 GMT.", "Expired on <time>."),
        ("No file C:\\data\\a.txt, ./b/c.py:12 or report_7.pdf", "No file <path> or <path>"),
        ("GET https://a.example/b?c=1 from [::1] or db.internal:5432", "GET <url> from [<address>] or <address>"),
        ("Can't mail 'Ana Cruz' at ana@example.com, can't retry", "Can't mail <quoted> at <email>, can't retry"),
        (f"Bad key [masked:{'a1' * 12}]", "Bad key <masked>"),
        ("Over by $1,200.50 after 1.5 s, in rows 1, 2, 3", "Over by <number> after <number>, in rows <number>"),
        ("HTTP 503 after 500 ms", "HTTP 503 after <number>"),
        ("404 Not Found: order 404 not found", "404 Not Found: order <number> not found"),
        ("[Errno 2] exit code 137", "[Errno 2] exit code 137"),
        ("'NoneType' object has no attribute 'total'", "'NoneType' object has no attribute 'total'"),
        ("ValueError('no seat 12A')", "ValueError: no seat <id>"),
        (
            "Error code: 400 - {'message': 'Over 8192 tokens', 'user': 'ana'}",
            "Error code: 400 - {'message': 'Over <number> tokens', 'user': <quoted>}",
        ),
        (
            {"error": {"type": "overloaded", "message": "Try in 3s"}, "status": 529},
            "code 529: overloaded: Try in <number>",
        ),
        ('{"error": "No rooms"}', "No rooms"),
        ([{"type": "text", "text": "No rooms"}], "No rooms"),
        (TRACEBACK, "Declined: card <number> has expired"),
        ("TypeError: x is not a function\n    at run (/a.js:1:2)", "TypeError: x is not a function"),
        ("Exit code: 1\nWall time: 0.1 seconds\nOutput:\nBuilding\n\x1b[31merror: no shim\nBye", "error: no shim"),
        ("Exit code 2\nsome\noutput", "Exit code 2"),
        ("余额不足：订单12345", "余额不足：订单<number>"),
        ("No quota in org-AbCdEfGhIjKlMnOp for sk-proj-AbCdEfGhIjKl", "No quota in <id> for <id>"),
        ("{'message': 'No quota for org-ABCDEFGHIJKL'} x", "{'message': 'No quota for <id>'} x"),
        ("A non-deterministic user_authentication", "A non-deterministic user_authentication"),
        ("model gpt-4.1 not found", "model gpt-4.1 not found"),
        ("The model `gpt-4o` or model ft-8a1f does not exist", "The model `gpt-4o` or model <id> does not exist"),
        (
            "1 validation error for Refund\namount\n  Field required [type=missing, input_value={}]\n  For further",
            "<number> validation error for Refund: amount: Field required",
        ),
        ("Command failed: npm test\n> jest\nError: no module", "Command failed: npm test: Error: no module"),
        ("<html>\n<head><title>502 Bad Gateway</title></head>", "502 Bad Gateway"),
        ('Tool failed: "permission denied" for "Ana"', 'Tool failed: "permission denied" for <quoted>'),
        ("SQLSTATE 23505, then SQLSTATE[42P01]", "SQLSTATE 23505, then SQLSTATE[42P01]"),
        (True, ""),
    ],
)
def test_values_are_taken_out_and_causes_are_kept(error, expected):
    assert pattern(error) == expected


@pytest.mark.parametrize(
    "errors",
    [
        [
            "No order 123",
            "No order a1f3",
            "No order 'x'",
            "No order deadbeef",
            "No order 500",
            "No order #9-B.",
            "No order ZFAJQK",
        ],
        ["desk closed", "RuntimeError: desk closed", "Error: Desk closed.", "RuntimeError('desk closed')"],
        ["Gave up after 1 retry", "Gave up after 3 retries"],
        ["Took 950ms", "Took 1.2s", "Took 1m30s", "Took 2 seconds"],
        ["No customer cus_NffrFeUfNV2Hib", "No customer cus_NffrFeUfNVxHib", "No customer cus_qwJkdhsaUPzzbx"],
    ],
)
def test_these_are_one_group(errors):
    assert len({key_of(pattern(each)) for each in errors}) == 1


def test_these_are_all_different():
    errors = ["HTTP 429", "HTTP 500", "API returned 502", "API returned 503", "KeyError: 'total'", "KeyError: 'name'"]
    errors += ["TimeoutError: a", "ValueError: a", "Stripe: card_declined", "Stripe: expired_card", "失败", "超时"]
    assert len({key_of(pattern(each)) for each in errors}) == len(errors)


def test_any_text_gives_one_short_line():
    chance, pieces = random.Random(1), [*"'\"`a1.:/\\-@ \n\0[<{é", "://", "[masked:", "Error(", "Exit code ", "Mar "]
    for _ in range(300):
        found = pattern("".join(chance.choices(pieces, k=chance.choice([1, 3, 12]))) * chance.choice([1, 5000]))
        assert len(found) <= 200
        assert found.isprintable()


@pytest.mark.parametrize(
    ("earlier", "later", "word"),
    [
        (0, 5, "too few to tell"),
        (3, 8, "no clear change"),
        (0, 6, "rising"),
        (14, 2, "falling"),
        (30, 30, "no clear change"),
    ],
)
def test_a_trend_claims_no_more_than_its_counts_allow(earlier, later, word):
    trend = trend_of([0] * earlier + [10**9] * later, Period(0, 10**8, 10**9, 30, 30))
    assert trend == (word, earlier, later, [earlier, *[0] * 12, later])
