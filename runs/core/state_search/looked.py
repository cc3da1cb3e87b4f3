"""How far a question about state got. Every page and reply that it filters says so, unless it was answered whole."""

from typing import NamedTuple

from runs.core.json.values import JsonObject


class Looked(NamedTuple):
    passing: tuple[int, ...]  # Primary keys, in the order in which they were tried.
    tried: int
    untried: int = 0  # Older runs, for which there was no time.
    unreadable: tuple[str, ...] = ()  # Run ids.

    @property
    def total(self) -> int:
        return self.tried + self.untried

    def as_json(self) -> JsonObject:
        return {"runs": self.tried, "not_yet": self.untried, "unreadable": list(self.unreadable)}
