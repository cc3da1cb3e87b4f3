"""A reviewer's edit: the text they start from, and what approving their version would mean."""

import json
import re
from typing import NamedTuple

import msgspec

from accounts.access import Principal
from approvals import services
from approvals.core.model import Approval
from approvals.core.terms import Terms
from runs.core import limits
from runs.core.json import values
from runs.core.json.diff import Change, diff
from runs.core.json.values import Json
from runs.core.problems import Problem
from runs.display import text

_NOT_ASCII = re.compile(r"[^ -~\n]")


class Review(NamedTuple):
    changes: list[Change]
    terms: Terms  # What the policy makes of the edited arguments.
    is_final: bool  # No other vote is needed.
    token: str


def as_editable(args: Json) -> str:
    """JSON in which every character that a text field would hide, or obey, is written as an escape."""

    def escaped(found: re.Match[str]) -> str:
        character = found[0]
        return character if text.plain(character) == character else json.dumps(character)[1:-1]

    return _NOT_ASCII.sub(escaped, values.pretty(args))


def parse(document: str) -> Json:
    values.require_exact(document)
    args = values.loads(document)
    if args is None:
        raise Problem("bad_args", "The arguments cannot be null. Write {} for none.")
    if values.depth(args) > limits.NESTING:
        raise values.too_deep()
    return args


def token_of(digest: str, args: Json) -> str:
    """A hash of one edit: these arguments in place of those that `digest` covers."""
    return values.fingerprint([digest, args])


def review(who: Principal, approval: Approval, digest: str, args: Json) -> Review:
    """Try the edit against the rules and store nothing. Raises the error that approving it would."""
    verdict = services.try_edit(who, approval.run, approval.id, digest=digest, args=args)
    if verdict.error:
        raise verdict.error
    if values.same(args, approval.args):
        raise Problem("bad_args", "Nothing differs yet. Change a value, or cancel the edit to approve it as it is.")
    [(event, _)] = verdict.events
    terms = msgspec.convert(event.data["edit"]["policy"], Terms)
    return Review(diff(approval.args, args), terms, event.type == "approval.approved", token_of(digest, args))
