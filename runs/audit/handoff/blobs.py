"""Takes base64 out of values. Nobody can read it, and it would fill an assistant's context."""

import re

from runs.core import attachments
from runs.core.json.values import Json

# One long run, or wrapped lines, whose breaks may be escaped where JSON was sent as a string.
# The group is not possessive: on Python 3.11.2, which Debian 12 has, it would keep part of a repeat that failed.
_RUN = re.compile(r"(?<![\w+/-])[A-Za-z0-9+/_-]{60,}+(?:(?:\r?\n|(?:\\r)?\\n|\\(?=/))[A-Za-z0-9+/_-]{20,}+)*=?=?")
_SHORTEST = 256
_FEWEST_DISTINCT = 40  # Hex, a ruler or a long number has fewer.


def without_files(value: Json) -> Json:
    """The value with a label in place of each file, and of base64 that does not say what it is."""
    if file := attachments.attachment_of(value):
        return f"⟦{file.label}⟧"
    if isinstance(value, dict):
        return {_in_text(key): without_files(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_files(item) for item in value]
    return _in_text(value) if isinstance(value, str) else value


def _in_text(text: str) -> str:
    if ";base64," in text:
        text = attachments.DATA_URL.sub(lambda url: _label(url[0]) or url[0], text)
    return _RUN.sub(_label_of_run, text) if len(text) >= 60 else text


def _label(text: str) -> str:
    file = attachments.attachment_of(text)
    return f"⟦{file.label}⟧" if file else ""


def _label_of_run(found: re.Match[str]) -> str:
    run = found[0]
    # Lines of paths or names use the same alphabet, but nearly all in lower case.
    start = run[:4000]
    is_encoded = len(set(start)) >= _FEWEST_DISTINCT and sum(map(str.isupper, start)) * 4 > len(start)
    return _label(run) or (f"⟦{len(run):,} characters of base64⟧" if is_encoded and len(run) >= _SHORTEST else run)
