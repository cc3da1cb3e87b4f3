"""Picks the one line of an error that says what went wrong. Only the two ends of a long error are read."""

import re

from runs.core.json.loose import as_dict, as_list, parsed
from runs.core.json.values import Json, JsonObject, as_text
from runs.core.text import brief, text_of

_END = 4000  # Characters that are read at each end.
_LONGEST = 600
_TYPE_KEYS = ("type", "name", "error_type", "errorType", "Error", "code", "status", "status_code")
_TEXT_KEYS = (
    "message",
    "errorMessage",
    "error",
    "detail",
    "Cause",
    "reason",
    "stderr",
    "content",
    "text",
    "value",
    "output",
)
_NO_TYPE = ("", "0", "error", "error-text", "error-json", "failed", "text")
_NO_MESSAGE = "The span ended with an error."  # The OTLP reader's words, for a span that gives none.
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]|</?(?:tool_use_error|error)>")
_TRACEBACK = re.compile(r"Traceback \(most recent call last\)| {1,8}File \"[^\"]{1,300}\", line [0-9]")
# A shell's wrapper around a command's output.
_PREAMBLE = re.compile(
    r"(?:error: )?(?:(?:process |command )?(?:failed |exited )?(?:with )?exit(?:ed with)?[ _](?:code|status)"
    r"|wall time|chunk id|total output lines|original token count)\W{0,3}[\w.]{1,20}(?: seconds)?\.?$|output:$|\W*$",
    re.IGNORECASE,
)
_TELLING = re.compile(
    r"(?:error|exception|fatal|panic)\b[:\[!]|\b(?:failed|not found|no such|denied|refused|cannot|timed out)\b",
    re.IGNORECASE,
)
_TITLE = re.compile(r"<(?:title|h1)>([^<]{1,200})</", re.IGNORECASE)
_INVALID = re.compile(r"[0-9] validation errors? for \S{1,200}$")
_COMMAND = re.compile(r"(?:Error: )?Command failed: ")


def error_text(event_type: str, data: JsonObject) -> str:
    """All that a failed record says of its error, with the type first."""
    keys = ("message", "error", "reason") if event_type == "error" else ("error", "message", "reason", "result")
    text = _as_lines(next((data[key] for key in keys if data.get(key) and data[key] is not True), None), 4)
    text, raised = text.removeprefix(_NO_MESSAGE), _raised_type(data)
    return f"{raised}: {text}".removesuffix(": ") if raised and raised not in text[:_LONGEST] else text


def _raised_type(data: JsonObject) -> str:
    """A span's error is the exception's message alone, where the client logs its type too."""
    for event in reversed(as_list(as_dict(data.get("span")).get("events"))):
        if name := as_text(as_dict(as_dict(event).get("attributes")).get("exception.type")):
            return name[:200].rpartition(".")[2]
    return ""


def _as_lines(error: Json, levels: int) -> str:
    if isinstance(error, str) and len(error) <= _END:
        error = parsed(error)
    if isinstance(error, dict) and levels:
        text = next(filter(None, (_as_lines(error.get(key), levels - 1) for key in _TEXT_KEYS)), "")
        kinds = [str(error[key])[:100] for key in _TYPE_KEYS if type(error.get(key)) in (str, int)]
        kinds = [f"code {each}" if each.lstrip("-").isdigit() else each for each in kinds if each not in _NO_TYPE]
        if found := ": ".join([*(each for each in dict.fromkeys(kinds) if not text.startswith(each)), text]):
            return found.removesuffix(": ")
    text = brief(error, _LONGEST) if isinstance(error, dict) and error else text_of(error or None)
    return _COLOUR.sub("", text if len(text) <= 2 * _END else f"{text[:_END]}\n{text[-_END:]}")


def headline(text: str) -> str:
    lines = [line.rstrip()[:_LONGEST] for line in text.split("\n") if line.strip()]
    frames = [at for at, line in enumerate(lines) if _TRACEBACK.search(line)]
    # The exception follows the last frame. What follows that is the rest of its message, or other output.
    if frames and (raised := next((line for line in lines[frames[-1] + 1 :] if not line[0].isspace()), "")):
        return raised
    if page := lines and lines[0].lstrip().startswith("<") and _TITLE.search(text):
        return page[1].strip()
    said = [line.strip() for line in lines if not _PREAMBLE.match(line)]
    if not said:
        return next((line for line in lines if "exit" in line.lower()), "")
    if not _PREAMBLE.match(lines[0]):
        return _with_its_cause(said[0], said[1:])
    # A command's output starts with anything. Failing a line about an error, its exit code is all that is known.
    ending = next((line for line in lines if _PREAMBLE.match(line) and "exit" in line.lower()), said[0])
    return next((line for line in said if _TELLING.search(line)), said[0] if len(said) == 1 else ending)


def _with_its_cause(first: str, rest: list[str]) -> str:
    """A first line that only says what failed is followed by why."""
    if first.endswith(":"):
        why = rest[:1]
    elif _INVALID.search(first):  # Pydantic's first field, and what is wrong with it.
        why = [line.partition(" [type=")[0] for line in rest[:2] if not line.startswith("For further")]
    elif _COMMAND.match(first):  # Node's.
        why = [line for line in rest if _TELLING.search(line)][:1]
    else:
        why = []
    return ": ".join([first.removesuffix(":"), *why]) if why else first
