"""One approval's page, and the decisions that cards post."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils.safestring import SafeString
from django.views.decorators.vary import vary_on_headers
from msgspec.structs import replace

from accounts.access import Principal
from accounts.decorators import HtmxHttpRequest, idempotent, page
from accounts.models import Role
from approvals import edits, expectations, grant_offers, question_forms, services
from approvals.cards import Card, cards_of, records_of
from approvals.core import questions
from approvals.core.expectation import Expectation
from approvals.core.model import Approval
from approvals.core.repeats import is_repeat
from approvals.selectors import get_row
from runs.core.json import pointers
from runs.core.json.pointers import MISSING
from runs.core.json.values import pretty, same
from runs.core.problems import Problem, forbidden, not_found
from runs.display import text
from runs.web import parameters

_ACTIONS = ("approve", "reject", "halt", "edit", "review", "cancel", "answer", "grant")
_MAX_BATCH = 100


@dataclass
class Draft:
    """What a person has typed on a card, and the result of posting it."""

    reason: str = ""
    args: str | None = None  # The editor's text, while it is open.
    typed: question_forms.Typed | None = None  # In a question's fields.
    review: edits.Review | None = None
    error: Problem | None = None
    decided_digest: str = ""  # Set once the decision is logged.


def text_field(form: QueryDict, name: str) -> str:
    """A field's text with LF line breaks, which browsers send as CR LF."""
    return form.get(name, "").replace("\r\n", "\n")


def _required(form: QueryDict, name: str, allowed: tuple[str, ...]) -> str:
    if chosen := parameters.choice(form, name, allowed):
        return chosen
    raise Problem("bad_parameter", f"{name} is missing. Use the buttons on the page.")


@page()
def approval_page(request: HttpRequest, who: Principal, run: str, id: str) -> HttpResponse:
    return _render_page(request, _card(who, run, id))


def _card(who: Principal, run: str, id: str, *, is_deciding: bool = False) -> Card:
    return cards_of(who, [get_row(who.project, run, id)], is_deciding=is_deciding)[0]


def _expect_edit(card: Card, typed: str | None, *, is_deciding: bool = False) -> None:
    """Have a card show what to expect of the arguments in its editor."""
    if typed is None or card.expected is None:
        return
    try:
        args = edits.parse(typed)
    except Problem:
        card.expected, card.is_expecting_an_edit = Expectation("failed", "The arguments are not valid as typed."), True
        return
    if not same(args, card.approval.args):
        edited, runs = replace(card.approval, args=args), {card.row.run.slug: card.row.run}
        [card.expected] = expectations.of_all(card.who.project, [edited], card.now, runs, is_deciding=is_deciding)
        card.is_expecting_an_edit = True


@idempotent
@page(role=Role.APPROVER, methods=("POST",))
def expected(request: HttpRequest, who: Principal, run: str, id: str) -> HttpResponse:
    """A card's expected effect, for an edit as it is typed. It stores nothing."""
    card = _card(who, run, id)
    _expect_edit(card, request.POST.get("args"))
    return render(request, "approvals/expected_edit.html", {"card": card})


def _render_page(request: HttpRequest, card: Card, draft: Draft | None = None) -> HttpResponse:
    context = {"card": card, "draft": draft, "records": records_of(card.row), "shape": "alone"}
    status = draft.error.status if draft and draft.error else 200
    return render(request, "approvals/approval.html", context, status=status)


@idempotent
@page(role=Role.APPROVER, methods=("POST",))
@vary_on_headers("HX-Request")
def answer(request: HtmxHttpRequest, who: Principal, run: str, id: str) -> HttpResponse:
    form, approval = request.POST, get_row(who.project, run, id).approval
    draft = Draft(text_field(form, "reason"), text_field(form, "args") if "args" in form else None)
    try:
        _apply_action(who, approval, _required(form, "action", _ACTIONS), form, draft)
    except Problem as error:
        draft.error = error
    card = _card(who, run, id, is_deciding=True)
    _expect_edit(card, draft.args, is_deciding=True)
    if request.htmx:
        context = {"card": card, "draft": draft, "shape": parameters.choice(form, "shape", ("compact", "alone"))}
        return render(request, "approvals/card.html", context)
    return redirect(card.url) if draft.decided_digest else _render_page(request, card, draft)


def _apply_action(who: Principal, approval: Approval, action: str, form: QueryDict, draft: Draft) -> None:
    digest, args = form.get("digest", ""), None
    if action in ("edit", "cancel"):
        draft.args = edits.as_editable(approval.args) if action == "edit" else None
        return
    # With the editor open, approve only the exact diff that was reviewed.
    if action == "review" or (action == "approve" and draft.args is not None):
        args = edits.parse(draft.args or "")
        if action == "review" or form.get("reviewed") != edits.token_of(digest, args):
            draft.review = edits.review(who, approval, digest, args)
            return
    answer = MISSING
    if action == "answer":
        draft.typed = question_forms.typed_in(form, approval)
        answer = questions.answer_from(questions.form_of(approval.request.schema), draft.typed)
    answered = _decide(
        who,
        approval,
        approves=action not in ("reject", "halt"),
        digest=digest,
        reason=draft.reason.strip(),
        args=args,
        halt=action == "halt",
        over=form.getlist("over") or None,
        answer=answer,
        grant=grant_offers.chosen_in(form) if action == "grant" else None,
    )
    draft.reason, draft.args, draft.decided_digest = "", None, answered.digest


def _decide(
    who: Principal, approval: Approval, *, halt: bool = False, over: Sequence[str] | None = (), **decision: Any
) -> Approval:
    """Decide. A repeat of the person's own decision succeeds as the first did."""
    try:
        return services.decide(who, approval.run, approval.id, halt=halt, over_limits=over, **decision)
    except Problem as error:
        if error.code != "already_decided":
            raise
        row = get_row(who.project, approval.run, approval.id)
        if is_repeat(row.approval, who.by, **decision) and (not halt or row.run.control == "halt"):
            return row.approval
        raise


@idempotent
@page(role=Role.APPROVER, methods=("POST",))
@vary_on_headers("HX-Request")
def answer_batch(request: HtmxHttpRequest, who: Principal) -> HttpResponse:
    """Decide several cards, each given as RUN/ID/DIGEST. Each is logged by itself, so an error stops no other."""
    approves = _required(request.POST, "action", ("approve", "reject")) == "approve"
    chosen = [card.split("/") for card in dict.fromkeys(request.POST.getlist("card"))]
    if not 0 < len(chosen) <= _MAX_BATCH or any(len(parts) != 3 for parts in chosen):
        raise Problem("bad_parameter", f"Select between 1 and {_MAX_BATCH} cards.")
    approvals = [
        (get_row(who.project, run, id).approval, digest, _reason_in_batch(request.POST, f"{run}/{id}/{digest}"))
        for run, id, digest in chosen
    ]
    drafts = [_decide_in_batch(who, approval, digest, approves, reason) for approval, digest, reason in approvals]
    errors = [draft.error.detail for draft in drafts if draft.error]
    done = f"Your {'approval' if approves else 'rejection'} is logged on {len(drafts) - len(errors)} of {len(drafts)}."
    report = " ".join([done, *dict.fromkeys(errors)])
    if not request.htmx:
        messages.add_message(request, messages.WARNING if errors else messages.SUCCESS, report)
        return redirect("approvals", project=who.project.name)
    cards = cards_of(who, [get_row(who.project, run, id) for run, id, _ in chosen], is_deciding=True)
    return render(request, "approvals/answers.html", {"answers": zip(cards, drafts, strict=True), "report": report})


def _reason_in_batch(form: QueryDict, card: str) -> str:
    """What was typed on the card, and then what was typed for all of them."""
    reasons = (text_field(form, name).strip() for name in (f"reason:{card}", "reason"))
    return "\n".join(dict.fromkeys(filter(None, reasons)))


def _decide_in_batch(who: Principal, approval: Approval, digest: str, approves: bool, reason: str) -> Draft:
    # This check cannot race with an edit: only an edit changes the risk, and it changes the digest too.
    if approval.terms.risk == "high":
        return Draft(error=forbidden("high_risk", "A high-risk request is decided by itself, never with others."))
    if approval.request.is_question:
        return Draft(error=Problem("bad_body", "A question is answered or declined by itself, never with others."))
    try:
        answered = _decide(who, approval, approves=approves, digest=digest, reason=reason)
    except Problem as error:
        return Draft(error=error)
    return Draft(decided_digest=answered.digest)


@page()
def in_full(request: HttpRequest, who: Principal, run: str, id: str) -> HttpResponse:
    """Show a value that a card cut short. An edit or an uncommitted diff is in no record that could be linked."""
    card = _card(who, run, id)
    path, part = parameters.pointer(request.GET, "path"), parameters.pointer(request.GET, "part")
    value = pointers.resolve(card.whole(), path)
    if value is MISSING:
        raise not_found(f"This approval has nothing at {path[:200]!r}.")
    if (inner := pointers.resolve(value, part)) is not MISSING:
        path, value = path + part, inner
    written = value if isinstance(value, str) else pretty(value)
    shown = SafeString(text.visible(written, text.RenderBudget(card.approval.mask_lengths, markers=1000)))
    return render(request, "approvals/in_full.html", {"card": card, "path": path, "shown": shown})
