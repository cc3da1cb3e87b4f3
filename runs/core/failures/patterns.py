"""Takes out of an error's line what differs between two failures with one cause.

The idea is Sentry's parameterization. Each repeat here is bounded or cannot backtrack, so the time is linear.
"""

import re

from runs.core.text import clip

LONGEST = 200

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_DAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?: ?[AaPp][Mm]\b)?(?:Z| ?[+-]\d\d:?\d\d| (?:UTC|GMT|[ECMP][SD]T))?"
_IN_PATH = r"[^\s'\"`,;:()\[\]{}<>]"
_UNITS = r"(?:[nµum]?s|sec|second|millisecond|m|min|minute|h|hr|hour|day|[kKMGT]i?B|byte)s?"
_FILES = "py|js|ts|tsx|jsx|json|jsonl|ya?ml|toml|txt|md|csv|pdf|png|jpe?g|html|xml|log|sh|go|rs|java|rb|docx?|xlsx?|zip"
# In the order in which they are tried.
_PARTS = {
    "quoted": r"""(?<!\w)(?:'[^']{0,300}+'|"[^"]{0,300}+"|`[^`]{0,300}+`|‘[^’]{0,300}+’|“[^”]{0,300}+”)(?!\w)""",
    "masked": r"\[masked:[0-9a-f]{0,24}+\]?",
    "url": r"\b[a-z][a-z0-9+]{1,15}+://[^\s'\"<>)\]]*[^\s'\"<>)\].,;:]",
    "email": r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)*+",
    "time": rf"\b(?:\d{{4}}[-/]\d\d[-/]\d\d(?:[T ]{_CLOCK})?|\d\d?/\d\d?/\d{{4}}(?: {_CLOCK})?|{_CLOCK}(?![:\w])"
    rf"|{_DAY}(?:\d\d? {_MONTH}|{_MONTH} \d\d?\b),?(?: \d{{4}})?(?: {_CLOCK})?(?: \d{{4}})?)",
    "kept": r"\bHTTP/[0-9](?:\.[0-9])?|\b(?i:utf-?(?:8|16)|base64|sha-?(?:1|256)|md5|s3|ec2|ipv[46]|oauth2|i/o"
    r"|(?:u?int|float)(?:8|16|32|64)|(?:python|sqlite|urllib|psycopg|boto)[23]|[45]xx|2fa|3ds|n8n|k8s)\b"
    r"|\b(?:TS|CS|ORA-)[0-9]{4,5}\b",
    "path": rf"(?<![\w.~/\\-])(?:[A-Za-z]:\\|[\w.~-]*+[/\\](?={_IN_PATH})){_IN_PATH}*+(?::\d++)*+"
    rf"|(?<![\w.-])(?:[\w-]++\.){{1,5}}(?:{_FILES})\b(?![.(]\w)(?::\d++)*+",
    "address": r"(?<![\w.:-])(?:(?:\d{1,3}\.){3}\d{1,3}|localhost|(?:[0-9a-fA-F]{0,4}:){2,7}[0-9a-fA-F]{1,4}"
    r"|(?:[a-z0-9-]++\.){1,8}(?:com|net|org|io|ai|dev|co|uk|de|internal|local|example|test))(?::\d++)?(?!\.?\w)",
    "number": rf"(?<!\w)[-+]?[$€£#]?\d++(?:[.,]\d++)*+(?P<unit> ?{_UNITS}\b|%)?(?!-?\w)",
    "word": r"\w++(?:-\w++|\.(?=[A-Za-z_-]{0,40}\d)\w++)*+",
}
_VARIABLE = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _PARTS.items()), re.ASCII)
# After these words a quoted text is the error itself, or names a part of the program and not a piece of data.
_BEFORE_A_CAUSE = re.compile(
    r"(?:\b(?:type|code|message|msg|error|reason|status|detail)['\"]?\s?[:=]|(?:Error|Exception)\(|\bKeyError:"
    r"|\b(?:attribute|module named|argument|parameter|property|reading|field|column|error))\s?:?\s?$",
    re.IGNORECASE,
)
_AFTER_A_CAUSE = re.compile(r":\s?['\"{\[\d]|: (?:None|null|true|false)| object\b| is not defined")
_BEFORE_A_CODE = re.compile(
    r"\b(?:http(?:/[0-9.]{1,3})?|status|status_?code|errno|(?:exit|error|return|with)[ _](?:code|status)|signal"
    r"|exit(?:ed)?|(?:^|: |['\"])code)\W{0,4}$",
    re.IGNORECASE,
)
_BEFORE_A_STATUS = re.compile(
    r"(?:^|[:(\[]|\b(?:code|returned|responded|with|got|received|response)|error|exception)\W{0,3}$", re.IGNORECASE
)
_REASON = re.compile(
    r"\W{0,3}(?:bad |unauth|payment req|forbidden|not found|method not|conflict|gone|unprocessable|too many|internal"
    r"|service un|gateway|client error|server error|request time|overloaded|rate limit)",
    re.IGNORECASE,
)
_STATUSES = frozenset(map(str, (*range(400, 419), *range(421, 430), 431, 451, 499, *range(500, 512), *range(520, 531))))
_RANDOM_LETTERS = re.compile(r"(?:^|[_-])(?:[a-f]{8,}|(?:[a-z]{0,2}[A-Z]){6}[A-Za-z]*[a-z][A-Za-z]*)$")
_BEFORE_AN_ID = re.compile(r"(?:\b|_)id\s?[:=]\s?$", re.IGNORECASE)
_LIST = re.compile(r"(<[a-z]+>)(?:(?:, ?| )\1)++")
_SOME_VALUE = re.compile(r"<(?:quoted|masked|url|email|time|path|address|number|id)>")


def pattern_of(line: str) -> str:
    """`Order 1042 not found at /srv/a.db` as `Order <number> not found at <path>`."""
    return clip(_LIST.sub(r"\1", _without_values(" ".join(line.split()))), LONGEST)


def key_of(pattern: str) -> str:
    """What two patterns of one group share. An id may happen to be all digits, or be quoted or masked."""
    return re.sub(r"\*(?:\W{0,2}\*)++", "*", _SOME_VALUE.sub("*", pattern)).lower().rstrip(". ")


def _without_values(text: str) -> str:
    return _VARIABLE.sub(_replacement, text)


def _replacement(found: re.Match[str]) -> str:
    kind, text, start = found.lastgroup, found[0], found.start()
    before, after = found.string[max(0, start - 30) : start], found.string[found.end() : found.end() + 30]
    if kind == "word":
        is_id = any(map(str.isdigit, text)) or _RANDOM_LETTERS.search(text[:80]) or _BEFORE_AN_ID.search(before)
        return "<id>" if is_id else text
    if kind == "quoted" and (_BEFORE_A_CAUSE.search(before) or _AFTER_A_CAUSE.match(after)):
        return text[0] + _without_values(text[1:-1]) + text[-1]
    if kind == "kept" or (kind == "number" and not found["unit"] and _is_a_code(text, before, after)):
        return text
    return f"<{kind}>" + "." * (kind == "path" and text.endswith("."))


def _is_a_code(number: str, before: str, after: str) -> bool:
    """Whether a number is a status or an exit code, which tells causes apart."""
    if len(number) <= 6 and _BEFORE_A_CODE.search(before):
        return True
    is_counting = after[:1] == " " and after[1:2].islower() and not after.startswith((" from", " for", " on", " at"))
    return number in _STATUSES and bool(_REASON.match(after) or (_BEFORE_A_STATUS.search(before) and not is_counting))
