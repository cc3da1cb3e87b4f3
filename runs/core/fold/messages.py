"""Counts the view's messages, each once however many sources repeat it."""

import msgspec

from runs.core.events.records import Record
from runs.core.fold.effect import Effect
from runs.core.fold.traits import message_key

_KEPT, _KEPT_WITHOUT_SPANS = 40_000, 2000
_WITHHELD = [{"type": "text"}]  # What an earlier release stored for a message whose content was not captured.


class Messages(msgspec.Struct):
    count: int = 0
    last_reply: str = ""
    first_seqs: dict[str, int] = {}  # Of each reply that spans repeat under one `message_id`.
    # By role and text, the seqs of the messages that the other side has not reported yet. A span's are negative.
    unmatched: dict[str, list[int]] = {}
    span_replies: set[int] = set()  # Those among them that are a model's span, which has a row for more than its text.

    def add(self, record: Record, effect: Effect, *, is_repeat: bool = False) -> None:
        """Add a message, unless it is known. With `is_repeat`, another source has given it, perhaps in other words."""
        data, is_reply = record.data, record.type != "message"
        if effect.span and data.get("content") == _WITHHELD:
            return
        id = data.get("message_id") if effect.span else None
        if isinstance(id, str) and (first := self.first_seqs.setdefault(id, record.seq)) != record.seq:
            effect.duplicate_of = effect.duplicate_of if is_reply else first
            return
        key = effect.traits.message_key or message_key(record)
        repeats_reply = not is_reply and key == self.last_reply and not effect.span
        if not effect.span:
            self.last_reply = key if is_reply else ""
        if not repeats_reply and not self._is_known(key, record, effect) and not is_repeat:
            effect.message = self.count
            self.count += 1

    def _is_known(self, key: str, record: Record, effect: Effect) -> bool:
        """Whether the other side, the trace or the run's own events, has this message. The own one has the row."""
        waiting = self.unmatched.setdefault(key, [])
        if not waiting or (waiting[0] < 0) == bool(effect.span):
            if len(waiting) < _KEPT_WITHOUT_SPANS:
                waiting.append(-record.seq if effect.span else record.seq)
            if effect.span and record.type != "message":
                self.span_replies.add(record.seq)
            if len(self.unmatched) > 2 * (most := _KEPT if self.first_seqs else _KEPT_WITHOUT_SPANS):
                self.unmatched = dict(list(self.unmatched.items())[-most:])
            return False
        other = abs(waiting.pop(0))
        if effect.span and record.type == "message":
            effect.duplicate_of = other
        elif not effect.span and other not in self.span_replies:
            effect.correct(other, duplicate_of=record.seq)
        return True
