"""What a request would do and why it needs a person, from the same stored, masked values as its card."""

from collections.abc import Iterator, Sequence

from approvals.core.model import Approval
from approvals.slack import blocks
from runs.core.json import pointers
from runs.core.json.diff import Change, diff
from runs.core.json.pointers import MISSING
from runs.core.json.values import JsonObject, as_text, dumps, pretty, same
from runs.core.text import counted
from runs.display import hunks

# Slack refuses blocks of about 13,000 characters in all, which it does not document. The status needs room too.
MOST_BYTES = 8000
_GAPS = {"=": "unchanged line", "…": "changed line"}


def of(approval: Approval) -> list[JsonObject]:
    """Lines and code for a block of rich text. Raises TooLong rather than leave anything out."""
    parts, lengths = [], approval.mask_lengths
    for heading, body in _sections(approval):
        if len(heading) + len(body or "") > MOST_BYTES:
            raise blocks.TooLong
        parts.append(blocks.line(blocks.one_line(heading, lengths), is_bold=body is not None))
        parts += [] if body is None else [blocks.code(blocks.visible(body, lengths))]
    if len(dumps(parts)) > MOST_BYTES:
        raise blocks.TooLong
    return parts


def _sections(approval: Approval) -> Iterator[tuple[str, str | None]]:
    """Each is a heading and the text under it, or a line alone."""
    request, terms = approval.request, approval.terms
    asker = approval.requested_by.removeprefix("user:").replace("key:", "key ", 1)
    asker = f"{approval.actor} ({asker})" if approval.actor else asker
    yield f"Asked by {asker}{f' for {request.on_behalf_of}' if request.on_behalf_of else ''}", None
    if request.is_question:
        yield "Question", as_text(request.question)
    if request.summary:
        yield "First asked as" if approval.has_other_args else "Summary", request.summary
    if request.tool:
        yield "Tool", request.tool
    if request.folder is not None:
        yield "Folder", as_text(request.folder)
    if not same(approval.args, {}):
        yield "Arguments", pretty(approval.args)
    if approval.has_other_args:
        yield f"Edited by {name_of(approval.edited_by)}", _diff_text(diff(request.args, approval.args))
    yield from _effects(approval)
    if not request.is_question:
        kind = "over the limit" if terms.rule in (terms.over or ()) else "the rule"
        rule = f"{kind} {terms.rule}" if terms.rule else "no rule matches it"
        yield f"Why it needs a person: {rule}.", None
    if terms.note:
        yield terms.note, None
    if terms.over_note:
        yield f"When it was {'edited' if approval.edited else 'asked'}: {terms.over_note}", None


def _effects(approval: Approval) -> Iterator[tuple[str, str]]:
    request = approval.request
    if request.change and approval.failure:
        yield f"This change does not apply: {approval.failure}.", pretty(request.change)
    elif request.change:
        changes = _diff_text(list(map(Change.from_json, approval.changes)), "/state")
        yield "What approval commits to the run's state", changes or "Nothing: the state is that way already."
    if preview := request.preview:
        rest = {key: value for key, value in preview.items() if key not in ("before", "after")}
        changes = _diff_text(diff(preview.get("before", MISSING), preview.get("after", MISSING)))
        age = ", of the request as first asked" * approval.has_other_args
        text = f"{pretty(rest)}\n" * bool(rest) + (changes or "Before and after are the same.")
        yield f"Preview: the runtime's claim{age}. Foldline cannot check it.", text
    if approval.moved:
        yield "What moved since it was asked", _diff_text(list(map(Change.from_json, approval.moved)), "/state")


def name_of(by: str | None) -> str:
    return (by or "").removeprefix("user:")


def _diff_text(changes: Sequence[Change], root: str = "") -> str:
    lines, size = [], 0
    for change in changes:
        for line in _diff_lines(change, root):
            lines.append(line)
            if (size := size + len(line) + 1) > MOST_BYTES:
                raise blocks.TooLong
    return "\n".join(lines)


def _diff_lines(change: Change, root: str) -> Iterator[str]:
    path = change.path.removeprefix(root) if pointers.within(change.path, root) else change.path
    if path:
        yield path.replace("\n", "↵")
    sides = {sign: side for sign, side in (("-", change.before), ("+", change.after)) if side is not MISSING}
    if all(isinstance(side, str) for side in sides.values()) and any("\n" in side for side in sides.values()):
        for row in hunks.diff_lines(sides.get("-"), sides.get("+")):
            gap = f"⟦{counted(row.repeats, _GAPS.get(row.sign, 'blank line'))}⟧"
            yield f"{row.sign} {''.join(piece for piece, _ in row.pieces) if row.pieces else gap}"
    else:
        yield from (f"{sign} {line}" for sign, side in sides.items() for line in pretty(side).split("\n"))
