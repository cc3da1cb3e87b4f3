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
    r"|\b(?:TS|CS|ORA-)[0-9]{4,5}\b|\bSQLSTATE\W{1,2}[0-9A-Z]{5}\b",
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
_AFTER_A_CAUSE = re.compile(r":\s?['\"{\[\d]|: ?(?:None|null|true|false)| object\b| is not defined")
_A_CAUSE = re.compile(r" (?:not found|denied|refused|timed out|unavailable|exceeded|expired)\b", re.IGNORECASE)
_BEFORE_A_CODE = re.compile(
    r"\b(?:http(?:/[0-9.]{1,3})?|status|status_?code|errno|(?:exit|error|return|with)[ _](?:code|status)|signal"
    r"|exit(?:ed)?|(?:^|: |['\"])code)\W{0,4}$",
    re.IGNORECASE,
)
_BEFORE_A_STATUS = re.compile(
    r"(?:^|[(\[]|\b(?:code|returned|response|api|upstream|gateway|server)|(?:failed|responded|replied)(?: with)?"
    r"|error|exception)\W{0,3}$",
    re.IGNORECASE,
)
# In "order 404 not found" the number is an id.
_REASON = re.compile(
    r"\W{0,3}(?:Not Found|Conflict|Gone|Forbidden|(?i:bad (?:req|gate)|unauthorized|payment required|method not"
    r"|unprocessable|too many req|internal server|service unav|gateway time|client error|server error|request time))"
)
_STATUSES = frozenset(map(str, (*range(400, 419), *range(421, 430), 431, 451, 499, *range(500, 512), *range(520, 531))))
# An id that happens to have no digit.
_RANDOM_LETTERS = re.compile(
    r"(?:^|[_-])[a-f]{6,}$|^(?:[a-z]{2,8}_(?:live_|test_)?|(?:[a-z]{2,10}-){1,3})(?=[a-z]*[A-Z])[A-Za-z]{12,}$"
)
# A model's name has digits, but tells causes apart. Only these families are known not to be ids of users' own.
_MODEL = re.compile(
    r"(?:gpt|chatgpt|o[1-9]\b|claude|gemini|gemma|llama|mistral|mixtral|qwen|deepseek|grok|text-embedding)[a-z0-9.-]{0,40}"
)
_BEFORE_A_MODEL = re.compile(r"\bmodel(?:[ _](?:name|id))?\W{1,4}$", re.IGNORECASE)
_BEFORE_AN_ID = re.compile(r"(?:\b|_)id\s?[:=]\s?$", re.IGNORECASE)
_BEFORE_A_REFERENCE = re.compile(r"\b(?:id|order|ticket|booking|reservation|invoice|account|sku) $", re.IGNORECASE)
_LIST = re.compile(r"(<[a-z]+>)(?:(?:, ?| )\1)++")
_AS_REPR = re.compile(r"""^(?!KeyError)([\w.]{0,100}(?:Error|Exception))\((['"])(.*)\2\)$""")
_NO_TYPE = re.compile(r"^(?:(?:error|exception|runtimeerror|toolexception|toolerror): )++", re.IGNORECASE)
_PLURAL = re.compile(r"(\* [a-z]{2,20}?)(?:ies|y|es|e|s)\b")
_SOME_VALUE = re.compile(r"[#$€£]?<(?:quoted|masked|url|email|time|path|address|number|id)>")


def pattern_of(line: str) -> str:
    """`Order 1042 not found at /srv/a.db` as `Order <number> not found at <path>`."""
    line = _AS_REPR.sub(r"\1: \3", " ".join(line.split()))
    return clip(_LIST.sub(r"\1", _without_values(line)), LONGEST)


def key_of(pattern: str) -> str:
    """What two patterns of one group share. An id may happen to be all digits, or be quoted or masked."""
    key = _SOME_VALUE.sub("*", _NO_TYPE.sub("", pattern)).lower().rstrip(". ")
    return _PLURAL.sub(r"\1", re.sub(r"\*(?:\W{0,2}\*)++", "*", key))


def _without_values(text: str) -> str:
    return _VARIABLE.sub(_replacement, text)


def _replacement(found: re.Match[str]) -> str:
    kind, text, start = found.lastgroup, found[0], found.start()
    before, after = found.string[max(0, start - 30) : start], found.string[found.end() : found.end() + 30]
    if kind in ("word", "quoted") and _MODEL.fullmatch(text.strip("'\"`")) and _BEFORE_A_MODEL.search(before):
        return text
    if kind == "word":
        return "<id>" if _is_an_id(text, before) else text
    if kind == "quoted" and (_BEFORE_A_CAUSE.search(before) or _AFTER_A_CAUSE.match(after) or _A_CAUSE.search(text)):
        return text[0] + _without_values(text[1:-1]) + text[-1]
    if kind == "kept" or (kind == "number" and not found["unit"] and _is_a_code(text, before, after)):
        return text
    return f"<{kind}>" + "." * (kind == "path" and text.endswith("."))


def _is_an_id(word: str, before: str) -> bool:
    if word.isupper() and len(word) > 4 and _BEFORE_A_REFERENCE.search(before):
        return True
    return any(map(str.isdigit, word)) or bool(_RANDOM_LETTERS.search(word[:80]) or _BEFORE_AN_ID.search(before))


def _is_a_code(number: str, before: str, after: str) -> bool:
    """Whether a number is a status or an exit code, which tells causes apart."""
    if len(number) <= 6 and _BEFORE_A_CODE.search(before):
        return True
    is_counting = after[:1] == " " and after[1:2].islower() and not after.startswith((" from", " for", " on", " at"))
    return number in _STATUSES and bool(_REASON.match(after) or (_BEFORE_A_STATUS.search(before) and not is_counting))
