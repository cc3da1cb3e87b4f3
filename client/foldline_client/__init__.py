"""Record an agent's run in Foldline, resume it after a crash, and make its risky calls wait for approval."""

from .approvals import Approval
from .budget import Budget
from .callbacks import verify_callback
from .errors import (
    BadCallback,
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
    Suspended,
    Unavailable,
    Unrestorable,
    ValidationFailed,
)
from .run import Run

__all__ = [
    "Approval",
    "BadCallback",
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
    "Suspended",
    "Unavailable",
    "Unrestorable",
    "ValidationFailed",
    "verify_callback",
]
