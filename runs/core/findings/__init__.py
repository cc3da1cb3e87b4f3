"""What the fold notices by itself."""

from runs.core.findings.notes import KINDS, Finding, Notes
from runs.core.findings.watch import Watch

__all__ = ["KINDS", "Finding", "Notes", "Watch"]
