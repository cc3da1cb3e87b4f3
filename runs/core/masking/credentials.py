"""Finds well-known credentials in text.

What is found gets hidden from the person who approves it. So each find is one token, or a key block of bare base64:
nothing with a space or a shell's punctuation in it, and nothing that reads as words or as a path.
"""

import re
from collections.abc import Iterator

import re2

TextRange = tuple[int, int]

_WORD = "[A-Za-z0-9_-]"
_TOKENS = (
    f"sk-{_WORD}{{20,}}",  # OpenAI, Anthropic and others.
    "[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",  # Stripe.
    "whsec_[A-Za-z0-9+/]{24,}={0,2}",  # Webhook secrets.
    r"A[KS]IA[A-Z0-9]{16}\b",  # AWS.
    f"AIza{_WORD}{{35,}}",  # Google.
    rf"ya29\.{_WORD}{{30,}}",
    "gh[pousr]_[A-Za-z0-9]{30,}",
    "github_pat_[A-Za-z0-9_]{22,}",
    f"glpat-{_WORD}{{20,}}",
    "(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}",  # Slack.
    "(?:hf|npm|gsk)_[A-Za-z0-9]{30,}",  # Hugging Face, npm and Groq.
    f"pypi-AgE{_WORD}{{30,}}",
    "lsv2_[a-z]{2}_[a-f0-9_]{32,}",  # LangSmith.
    f"fl_{_WORD}{{43,}}",  # Our own.
    rf"eyJ{_WORD}{{8,}}\.eyJ{_WORD}{{8,}}\.{_WORD}{{8,}}",  # JSON Web Tokens.
)
# In each of these, the one group is the secret. A token starts a word, which an escape before it may end.
_SHAPES = (
    rf"(?:^|[^A-Za-z0-9_-]|\\[a-z]|\\u00[0-9a-f]{{2}}|%[0-9A-F]{{2}}|~[01]|\[[0-9;]{{1,9}}m)({'|'.join(_TOKENS)})",
    "[Bb]earer ([A-Za-z0-9][A-Za-z0-9._~+/-]{19,}={0,2})",
    r"""(?:secret_access_key|SECRET_ACCESS_KEY)[ "'\\]{0,4}[=:][ "'\\]{0,4}([A-Za-z0-9+/]{40})""",
)
_URL_PASSWORD = "://[A-Za-z0-9._%+-]{0,64}:([A-Za-z0-9._~%+=!$*-]{3,200})@"
# In a password's place: a shell's variable, which tells a reviewer what is sent, or stars that hide it already.
_STAND_IN = re.compile(r"\$(?:[A-Z]+|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+)|\*+")
_BLOCK_START = "-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_BLOCK_END = _BLOCK_START.replace("BEGIN", "END")

# RE2 takes one pass for all shapes, which is what keeps the usual case, with no secret, cheap.
_ANY = re2.compile("|".join((*_SHAPES, _URL_PASSWORD, _BLOCK_START)).encode())
_FINDERS = [re.compile(shape, re.ASCII) for shape in _SHAPES]
_PASSWORDS = re.compile(_URL_PASSWORD)
_BLOCK = re.compile(f"{_BLOCK_START}(?P<body>(?:(?!-----).){{0,20000}})(?P<end>{_BLOCK_END})?", re.DOTALL)
_BLOCK_WORD = re.compile(r"\\+[nr]|((?:[^\s\\]|\\(?![\\nr]))+)")
_BASE64 = re.compile("[A-Za-z0-9+/]+={0,2}|=[A-Za-z0-9+/]{4}")
_PLAIN_WORD = re.compile("[A-Za-z]?[a-z]{0,14}|[A-Z]{1,15}")
_PATH = re.compile(r"\./|////|^/[A-Za-z][a-z]{2,}/")
_SHORTEST_LINE = 16
_SHORTEST = 8


def may_be_in(encoded: bytes) -> bool:
    """A quick test for credentials. False means that no string in this JSON holds one."""
    return _ANY.search(encoded) is not None


def find(text: str) -> Iterator[TextRange]:
    """The ranges of the credentials in a text, in no order. Some may overlap."""
    if len(text) < _SHORTEST or not may_be_in(text.encode()):
        return
    for finder in _FINDERS:
        yield from (found.span(1) for found in finder.finditer(text) if not _is_readable(found[1]))
    yield from (found.span(1) for found in _PASSWORDS.finditer(text) if not _STAND_IN.fullmatch(found[1]))
    for block in _BLOCK.finditer(text):
        yield from _in_block(block)


def _is_readable(token: str) -> bool:
    is_path = ("/" in token and token.islower()) or _PATH.search(token) is not None
    return is_path or all(map(_PLAIN_WORD.fullmatch, re.split("[._/-]", token)))


def _in_block(block: re.Match[str]) -> list[TextRange]:
    """A whole block if it holds nothing but a key. Otherwise the key's lines one by one, so that the rest shows."""
    words = [word for word in _BLOCK_WORD.finditer(block.string, *block.span("body")) if word[1]]
    long = [word.span() for word in words if len(word[1]) >= _SHORTEST_LINE and _is_key_line(word[1])]
    has_short_end = len(words) > 1 and len(words[-1][1]) < _SHORTEST_LINE and _is_key_line(words[-1][1])
    if block["end"] and long and len(long) + has_short_end == len(words):
        return [block.span()]
    # Base64's padding shows where the key ends, and no command has it.
    return long + [word.span() for word in words if long and word[1].endswith("=") and _is_key_line(word[1])]


def _is_key_line(word: str) -> bool:
    could_be_command = len(word) < _SHORTEST_LINE and not word.endswith("=") and word[1:].islower()
    return _BASE64.fullmatch(word) is not None and not could_be_command and not _is_readable(word)
