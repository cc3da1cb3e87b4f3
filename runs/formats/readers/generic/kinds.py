"""Classifies a home-grown type name, such as `llm_response` or `com.acme.ToolEnd`, and a status word."""

import re
from functools import lru_cache

from runs.core.events.event import is_guarded
from runs.core.json.aliases import normalise_key
from runs.formats.files.any_case import meanings

_SUBJECTS = meanings(
    tool="tool tools function fn action activity",
    model="llm model chat completion generation inference",
    run="run session workflow conversation episode trace",
    agent="agent task job",
    step="step turn node span chain iteration subagent phase stage",
)
_PHASES = meanings(
    start="start started starting begin began call called request requested invoke invoked invocation use exec "
    "execute execution enter spawn spawned created resume resumed pre before",
    end="end ended result results response responded reply finish finished complete completed done output return "
    "returned success succeeded executed exit stop stopped observation post after",
    fail="error errored fail failed failure exception timeout aborted crashed",
    pause="paused interrupted suspended waiting",
)
_EXACT_NAMES = meanings(
    user="user human prompt user_message user_msg user_input user_prompt human_message human_input user_prompt_submit",
    assistant="assistant ai completion answer final final_answer reply assistant_message assistant_msg ai_message "
    "agent_message assistant_response agent_response",
    system="system_message system_prompt",
    message="message msg chat_message",
    usage="usage token_usage tokens llm_usage",
    error="error exception",
    checkpoint="checkpoint checkpoint_saved snapshot state_snapshot",
    evaluation="evaluation eval",
    **{"tool.start": "tool action", "tool.end": "observation", "model.start": "llm generation"},
    **{"state.changed": "state state_update state_updated state_change state_changed state_delta state_patch"},
)
_RUN_PHASES = {"run.started": "start", "run.completed": "end", "run.failed": "fail", "run.interrupted": "pause"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@lru_cache(maxsize=1024)
def kind_of(name: str) -> str | None:
    """A subject and a phase such as `tool.end`, a speaker, or one of our types. None if the name says none of these."""
    if name in _RUN_PHASES or is_guarded(name):
        return f"run.{_RUN_PHASES[name]}" if name in _RUN_PHASES else None
    if kind := _EXACT_NAMES.get(normalise_key(name).replace(".", "")):
        return kind
    words = [word.lower() for word in _WORD.findall(re.sub(r"\.v\d+$", "", name))]
    phases = {_PHASES[word] for word in words[:1] if word in ("pre", "before", "post", "after")}
    while words and words[-1] in _PHASES:
        phases.add(_PHASES[words.pop()])
    if len(words) == 2 and words[0] in _PHASES:  # As in `call_tool`.
        phases.add(_PHASES[words[0]])
    if not words or words[-1] not in _SUBJECTS or not phases:
        return None
    subject = _SUBJECTS[words[-1]]
    if subject == "run" and words[-2:-1] and words[-2] in _SUBJECTS:  # As in `tool_run_end`.
        subject = _SUBJECTS[words[-2]]
    phase = next(phase for phase in ("fail", "pause", "end", "start") if phase in phases)
    if subject == "agent" and re.search("call|respon|output|repl", name, re.IGNORECASE):
        return None
    return None if phase == "pause" and subject not in ("run", "agent") else f"{subject}.{phase}"


_OUTCOMES = meanings(
    ok="ok success successful succeeded completed complete done passed finished true yes",
    failed="error errored fail failed failure timeout timedout exception crashed aborted cancelled canceled false no",
    rejected="rejected denied blocked refused",
    waiting="waiting paused interrupted suspended",
)
_WAITING = re.compile("a?waiting|paused|(?:pending|needs|requires)(?:human|user)?(?:approval|review|input|action)")


def outcome_of(status: object) -> str | None:
    """`ok`, `failed`, `rejected` or `waiting` for a status word, a flag or an HTTP code."""
    if type(status) is int and (status in (0, 1) or 100 <= status < 600):
        return "ok" if 0 < status < 400 else "failed"
    word = normalise_key(str(status)) if isinstance(status, str | bool) else ""
    return "waiting" if _WAITING.match(word) else _OUTCOMES.get(word)


def says_failed(key: str, value: object) -> bool:
    """Whether a field is a flag, a status word or an HTTP code that reports a failure."""
    name, text = normalise_key(key).replace(".", ""), str(value).strip().lower().removesuffix(".0")
    if name in ("iserror", "haserror", "failed", "ok", "success", "succeeded"):
        return text in (("false", "no", "0") if name.startswith(("ok", "succe")) else ("true", "yes", "1"))
    is_status = re.fullmatch("(http)?status(code)?|outcome|state", name) and isinstance(value, str | int | float)
    return bool(is_status and (re.fullmatch(r"[45]\d\d", text) or outcome_of(text) in ("failed", "rejected")))
