"""Record an agent's run in Foldline, resume it after a crash, and make its risky calls wait for approval."""

from .approvals import Approval
from .budget import Budget
from .errors import (
    BudgetSpent,
    ConfigurationError,
    FoldlineError,
    Halted,
    InDoubt,
    MaskedAnswer,
    NoAnswer,
    NotApproved,
    Rejected,
    ServerError,
    StepDrift,
    StepFailed,
    StepTimeout,
    Stopped,
    Unavailable,
    Unrestorable,
    ValidationFailed,
)
from .run import Run

__all__ = [
    "Approval",
    "Budget",
    "BudgetSpent",
    "ConfigurationError",
    "FoldlineError",
    "Halted",
    "InDoubt",
    "MaskedAnswer",
    "NoAnswer",
    "NotApproved",
    "Rejected",
    "Run",
    "ServerError",
    "StepDrift",
    "StepFailed",
    "StepTimeout",
    "Stopped",
    "Unavailable",
    "Unrestorable",
    "ValidationFailed",
]
