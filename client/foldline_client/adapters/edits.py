"""What a model is told when its host cannot run a reviewer's edit. The hooks use it, so it imports no package."""

from __future__ import annotations

import json
from typing import Any

from ..errors import NotApproved
from ..prompts import EDITED_ARGUMENTS


def edit_error(why: str, tool: str, approved: Any) -> NotApproved:
    """Only its `reason`, which the model reads, quotes the arguments. In the log, a path's mask would miss them."""
    message = f"{tool} was not run: {why}. The model was asked to call it again as edited."
    return NotApproved(message, "mismatch", edit_notice(tool, approved))


def edit_notice(tool: str, args: Any) -> str:
    return (
        f"{tool} did not run. {EDITED_ARGUMENTS}{json.dumps(args, ensure_ascii=False)}. "
        "Call it again with exactly those."
    )
