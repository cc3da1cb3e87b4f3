"""Writes one command line that means the same in POSIX shells and in PowerShell. No I/O.

A host may start its hook in either, and takes a parse error for an allow.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

_REFUSAL = "'Foldline did not allow this call.'"
# Each shell skips the other's part. To a POSIX shell, `# <#` is an empty substitution and #> starts a comment.
# To PowerShell, `# is a last argument, STRAY_ARGUMENT, and <# ... #> is a comment. Version 5.1 has no ||.
# PowerShell keeps the code of its own `exit`, though it turns a program's into 1.
_OR_BLOCK = (
    f" `# <#` || {{ echo {_REFUSAL} >&2; exit 2; }}"
    f" #> ; if ($LASTEXITCODE -ne 0) {{ [Console]::Error.WriteLine({_REFUSAL}); exit 2 }}"
)
STRAY_ARGUMENT = "#"

# PowerShell takes curly quotes for straight ones.
_SPECIAL = re.compile(r"(?P<apostrophes>['‘’‚‛]+)|[^\w./:@'‘’‚‛-]+")


def join(words: Sequence[str]) -> str:
    """Each word must start with a plain character, as an absolute path with forward slashes, a flag or an id does."""
    # Quote only the special characters: to PowerShell, a command that starts with a quote is a string.
    return " ".join(_SPECIAL.sub(_quoted, word) for word in words)


def or_block(command: str) -> str:
    """Deny if `command` is missing or killed. Every host blocks on exit 2 with text on stderr."""
    return command + _OR_BLOCK


def _quoted(match: re.Match[str]) -> str:
    return f'"{match[0]}"' if match["apostrophes"] else f"'{match[0]}'"
