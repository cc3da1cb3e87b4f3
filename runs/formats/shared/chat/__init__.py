"""Converts any provider's messages and token counts to events. Every reader uses it, for span attributes too.

The events have no `id` and no `time`: the reader that knows the file adds them. Whatever a message
holds that has no field of ours is kept under `data.extra`.
"""
# This module only re-exports.
# mypy: implicit-reexport
# ruff: noqa: F401

from runs.core.json.aliases import Aliases, Found, count, number, rest
from runs.core.json.loose import as_dict, parsed
from runs.core.token_counts import usage_of
from runs.formats.shared.chat.events import add_extra, call, message_of, new_event, result, text_event, with_fields
from runs.formats.shared.chat.messages import events_of, flatten, role_of
from runs.formats.shared.chat.parts import Side, looks_failed, looks_rejected, tool_events
from runs.formats.shared.chat.usage import amounts_of, gained, usage_at, usage_in
from runs.formats.shared.chat.values import objects, plain
