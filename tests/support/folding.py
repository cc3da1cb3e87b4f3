"""Folding without a database."""

import jsonpatch

from runs.core import events, records
from runs.core.fold import Replay


def record(seq, raw, **fields):
    event = events.normalise(raw)
    stored = {"v": 1, "project": "p", "run": "r", "recorded_at": "2026-03-01T09:30:00Z", "by": "key:k", "prev": ""}
    content = {name: getattr(event, name) for name in event.__struct_fields__}
    return records.Record(**content, seq=seq, **stored | fields)


def replay(*raws):
    """Fold events. One with a `policy` key gets that on its record."""
    return Replay(
        record(seq, {key: value for key, value in raw.items() if key != "policy"}, policy=raw.get("policy"))
        for seq, raw in enumerate(raws, 1)
    )


def patched(document, changes):
    """Apply a diff as the API gives it, with a JSON Patch library that is not ours."""
    for change in changes:
        if change["path"] == "":
            document = change["after"]
        elif (
            change["path"].endswith("/-") and change["op"] == "replace"
        ):  # The library takes this key for a list's end.
            document = jsonpatch.apply_patch(
                document, [{"op": "add", "path": change["path"], "value": change["after"]}]
            )
        else:
            operation = {"op": change["op"], "path": change["path"], "value": change.get("after")}
            document = jsonpatch.apply_patch(document, [operation])
    return document
