"""Wherever the client cuts a text, the server's masks still find every secret in what is left."""

import re

import pytest

from client.tests.console import PRIVATE_KEY, SECRET
from foldline_client.cli import cuts
from runs.core.masking import credentials

SECRETS = {
    "token": SECRET,
    "bearer": f"Authorization: Bearer {'Test0' * 6}",
    "url": "postgres://app:Test0Test0@db/shop",
    "progress bar": f"10%\r{SECRET}\r20%",
    "two keys": PRIVATE_KEY * 2,
    "key with CRLF": PRIVATE_KEY.replace("\n", "\r\n"),
    "key in JSON": PRIVATE_KEY.replace("\n", "\\n"),
    "key with no end": PRIVATE_KEY.partition("-----END")[0],
}


def unmasked(kept):
    text = kept.decode()
    hidden = {index for start, end in credentials.find(text) for index in range(start, end)}
    return "".join(char for index, char in enumerate(text) if index not in hidden)


@pytest.mark.parametrize("name", SECRETS)
def test_no_cut_shows_part_of_a_secret(name):
    text = f"first\nsecond\n{SECRETS[name]}\nlast\n".encode()
    for size in range(1, len(text)):
        start, end = cuts.start_of(text[:size]), cuts.end_of(text, size)
        assert (text.startswith(start), text.endswith(end), max(len(start), len(end)) <= size) == (True, True, True)
        assert not re.search("Te|t0", unmasked(start) + unmasked(end)), size


def test_the_lines_around_a_key_are_kept():
    text = f"first\n{PRIVATE_KEY}last\n".encode()
    assert (cuts.start_of(text[:120]), cuts.end_of(text, 120)) == (b"first\n", b"last\n")
