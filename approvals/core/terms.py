"""What the policy says of one action."""

import msgspec

from runs.core.json.values import JsonObject

ACTIONS = ("allow", "review", "deny")  # From lax to strict.
RISKS = ("high", "medium", "low")


class Terms(msgspec.Struct, frozen=True, kw_only=True):
    """The defaults hold where no rule matches."""

    version: int = 0
    rule: str | None = None
    action: str = "review"
    risk: str = "medium"
    approvers: int = 1
    group: str | None = None
    expires_in: float = 24 * 3600
    escalate_after: float | None = None
    escalate_to: str | None = None  # A group that may also decide once it has escalated.
    note: str | None = None  # Which conditions could not be evaluated, and why.
    over: tuple[str, ...] | None = None  # The names of the limits that it is over.
    over_note: str | None = None  # By how much.
    succeeded: str | None = None  # A hash of the tools that had succeeded in the run, if a rule asks which.

    @property
    def strictness(self) -> tuple[int, int]:
        return ACTIONS.index(self.action), self.approvers if self.action == "review" else 0

    @property
    def notes(self) -> str:
        return " ".join(filter(None, (self.note, self.over_note)))

    @property
    def is_denied_by_limit(self) -> bool:
        return self.action == "deny" and self.rule in (self.over or ())

    def as_json(self) -> JsonObject:
        fields = msgspec.structs.asdict(self) | {"over": self.over and list(self.over)}
        return {name: value for name, value in fields.items() if value is not None or name == "rule"}
