"""Turns the input of Claude Code's `AskUserQuestion` into one form, and its answer into the tool's input. No I/O."""

from __future__ import annotations

from typing import Any

from ..values import Json, present


def questions_in(args: Any) -> list[Json]:
    """The tool's questions. None at all if they are not in the shape that Claude Code documents."""
    try:
        questions: list[Json] = list(args["questions"])
        texts = [each["question"] for each in questions]
        labels = [option["label"] for each in questions for option in each.get("options") or ()]
    except (AttributeError, LookupError, TypeError):
        return []
    return questions if all(isinstance(text, str) and text.strip() for text in texts + labels) else []


def form_for(questions: list[Json]) -> tuple[str, Json]:
    """The text and the schema. No field is required, since a choice and the text under "Other" each answer."""
    fields: Json = {}
    for number, each in enumerate(questions, 1):
        title = each["question"] if len(questions) > 1 else str(each.get("header") or "Answer")
        if options := each.get("options"):
            fields[f"q{number}"] = {"title": title, **_choices(options, bool(each.get("multiSelect")))}
            title = f"Other ({each.get('header') or number})" if len(questions) > 1 else "Other"
        fields[f"q{number}_other"] = {"type": "string", "title": title}
    return "\n".join(each["question"] for each in questions), {"type": "object", "properties": fields}


def _choices(options: list[Json], is_several: bool) -> Json:
    choices = [
        {"const": each["label"], "title": each["label"] + (f": {about}" if (about := each.get("description")) else "")}
        for each in options
    ]
    previews = "\n\n".join(f"{each['label']}:\n{each['preview']}" for each in options if each.get("preview"))
    field = {"type": "array", "items": {"anyOf": choices}} if is_several else {"type": "string", "oneOf": choices}
    return {**field, **present(description=previews or None)}


def answered(questions: list[Json], answer: Json) -> Json:
    """The tool's whole input, so that nothing the model put there passes for a person's words."""
    answers = {}
    for number, each in enumerate(questions, 1):
        chosen, other = answer.get(f"q{number}") or [], answer.get(f"q{number}_other", "").strip()
        if parts := [*(chosen if isinstance(chosen, list) else [chosen]), *filter(None, [other])]:
            answers[each["question"]] = ", ".join(parts)
    return {"questions": questions, "answers": answers}
