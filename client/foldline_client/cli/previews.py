"""Previews a coding agent's file edit as `{before, after}`, which the console shows as a diff.

Where the edit changes lines that the preview lacks, its `hidden` says so, and the card shows that above the diff.
"""

from __future__ import annotations

import re
from itertools import chain, count
from pathlib import Path

from ..values import Json

LARGEST_FILE = 1 << 20
PATCH_FILE = re.compile(r"\*\*\* (Add|Update|Delete) File: (.+)")


def preview_of(tool: str, args: Json, cwd: Path) -> Json | None:
    """The preview, or None if the call is not a known kind of edit. The card shows the arguments either way."""
    try:
        if tool == "apply_patch":
            return _patch(args.get("command") or args["input"], cwd)
        if tool in ("Write", "write_file"):
            before = _read(cwd / args["file_path"])
            if before is None:
                return {"after": args["content"], "hidden": _unreadable(args["file_path"])}
            return {"before": before, "after": args["content"]}
        if tool in ("Edit", "MultiEdit", "replace"):
            return _edits(_read(cwd / args["file_path"]), args.get("edits") or [args])
    except (AttributeError, LookupError, TypeError, ValueError):
        pass
    return None


def _read(path: Path) -> str | None:
    """A file's text, which is empty if it does not exist yet; None if it cannot be shown."""
    try:
        if not path.exists():
            return ""
        return path.read_bytes().decode() if path.is_file() and path.stat().st_size <= LARGEST_FILE else None
    except (OSError, ValueError):
        return None


def _unreadable(name: str) -> str:
    return f"Some changed lines are hidden: what {name} holds now is lost, and is too large or not readable as text."


def _edits(before: str | None, edits: list[Json]) -> Json:
    after = before
    for edit in edits:
        old, new = edit["old_string"], edit["new_string"]
        if after is None or old not in after or (after and not old):
            return _pieces(edits)
        after = after.replace(old, new, -1 if _is_for_all(edit) else 1)
    return {"before": before, "after": after}


def _is_for_all(edit: Json) -> bool:
    return bool(edit.get("replace_all") or edit.get("allow_multiple") or edit.get("expected_replacements", 1) > 1)


def _pieces(edits: list[Json]) -> Json:
    """The edits by themselves. The host matches more loosely than we do, so we do not guess their place."""
    sides = (("before", "old_string"), ("after", "new_string"))
    preview = {side: "\n…\n".join(edit[key] for edit in edits) for side, key in sides}
    if any(map(_is_for_all, edits)):
        preview["hidden"] = "Some changed lines may be hidden: every occurrence is replaced, and only one is shown."
    return preview


def _patch(patch: str, cwd: Path) -> Json | None:
    """Preview a patch in Codex's format. Each file shows the lines that its hunks name."""
    before: dict[str, str] = {}
    after: dict[str, str] = {}
    hidden = []

    def unused(name: str) -> str:
        """A patch may name a file twice, and the second time must not take the place of the first."""
        names = chain([name], (f"{name} ({number})" for number in count(2)))
        return next(each for each in names if each not in before and each not in after)

    def lost(name: str) -> str:
        if (text := _read(cwd / name)) is None:
            hidden.append(_unreadable(name))
        return text or ""

    action = old = new = ""
    for line in patch.split("\n"):
        # Inside an update, an indented header is a line of the file.
        if header := PATCH_FILE.fullmatch(line.rstrip() if action == "Update" else line.strip()):
            action, old = header[1], unused(header[2])
            new = old
            before[old] = "" if action == "Update" else lost(header[2])
            if action != "Delete":
                after[new] = ""
        elif line.startswith("*** Move to: ") and new in after:
            target, text = line.removeprefix("*** Move to: ").strip(), after.pop(new)
            new = unused(target)
            after[new] = text
            if target != old and (overwritten := lost(target)):
                before[new] = overwritten
        elif new in after and not line.startswith("***"):
            text = "…\n" if line.startswith("@@") else f"{line[1:]}\n"
            before[old] += "" if line.startswith("+") or not line else text
            after[new] += "" if line.startswith("-") or not line else text
    if not before:
        return None
    return {"before": before, "after": after, **({"hidden": " ".join(hidden)} if hidden else {})}
