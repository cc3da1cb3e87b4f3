"""Keeps the text of edited files in the state under `/files`, so that each edit is a line diff.

A log often holds only the lines around an edit. Then the state holds those, between lines of `⋯`.
"""

from os.path import commonprefix

from runs.core.json import pointers
from runs.core.json.values import JsonObject
from runs.core.masking.excerpts import CutEdit
from runs.formats.readers.agents.edits import Edit

GAP = "⋯\n"
_CONTEXT = 40

Texts = dict[str, str | None]  # None for a file that is deleted.


class FileState:
    def __init__(self) -> None:
        self.texts: dict[str, str] = {}
        self.folder: str | None = None  # The working folder, if there is one. Paths inside it are named without it.

    def apply(self, edits: list[Edit]) -> tuple[JsonObject | None, JsonObject | None]:
        """Two changes: what the edits reveal of the files as they were, and the edits themselves."""
        before: Texts = {}
        after: Texts = {}
        for edit in edits:
            path = self._name(edit.path)
            known = after[path] if path in after else self.texts.get(path)
            old, new = _old_and_new(edit, known)
            if path not in after and old is not None:
                before[path] = old
            after[path] = None if edit.moves_to else new
            if edit.moves_to:
                after[self._name(edit.moves_to)] = new
        return self._change_to(before), self._change_to(after)

    def _name(self, path: str) -> str:
        prefixes = (f"{self.folder}/", f"{self.folder}\\")
        return path[len(self.folder) + 1 :] if self.folder and path.startswith(prefixes) else path

    def _change_to(self, texts: Texts) -> JsonObject | None:
        changed = {path: text for path, text in texts.items() if text != self.texts.get(path)}
        change: JsonObject = {"merge": {"files": changed}}
        for path, text in changed.items():
            old = self.texts.pop(path, None)
            if text is not None:
                self.texts[path] = text
                if old and len(changed) == 1:
                    change = _small_edit(path, old, text) or change
        return change if changed else None


def _old_and_new(edit: Edit, known: str | None) -> tuple[str | None, str | None]:
    old = known if edit.before is None else edit.before
    if edit.deletes:
        return GAP if old is None else old, None
    if edit.after is not None:
        return old, edit.after
    if old is not None and (new := _replace(old, edit)) is not None:
        return old, new
    if old is None and edit.hunks and not edit.hunks[0][0] and not edit.by_line and len(edit.hunks) > 1:
        return None, _replace("", edit) or ""
    # Earlier fragments are kept. A whole text that lacks the old lines was changed by other means, so it goes.
    start = old if old and old.startswith(GAP) else GAP
    sides = [start + "".join(_as_lines(hunk[side]) + GAP for hunk in edit.hunks) for side in (0, 1)]
    return sides[0], sides[1]


def _as_lines(text: str) -> str:
    return text if text.endswith("\n") or not text else text + "\n"


def _replace(text: str, edit: Edit) -> str | None:
    """The text after the hunks, or None if one has no place in it."""
    start = 0
    for old, new in edit.hunks:
        at = f"\n{text}".find(f"\n{old}", start) if edit.by_line else text.find(old)
        if at < 0 or (text and not old and not edit.by_line):
            return None
        if not old:
            text += new
        elif edit.everywhere:
            text = text.replace(old, new)
        else:
            text, start = text[:at] + new + text[at + len(old) :], at + len(new)
    return text


def _small_edit(path: str, old: str, new: str) -> JsonObject | None:
    """An `edit` change, which spares storing the whole file again."""
    head = len(commonprefix([old, new]))  # noqa: RUF071
    tail = len(commonprefix([old[head:][::-1], new[head:][::-1]]))  # noqa: RUF071
    context = _CONTEXT
    while context < len(old):
        start, cut = max(head - context, 0), max(tail - context, 0)
        found = old[start : len(old) - cut]
        if old.find(found) == old.rfind(found):
            edit = {"path": pointers.join(["files", path]), "old": found, "new": new[start : len(new) - cut]}
            return CutEdit(edit, old, new)
        context *= 4
    return None
