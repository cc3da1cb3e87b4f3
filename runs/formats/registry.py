"""Lists the installed readers, and detects which one a file is for."""

import logging
import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import Protocol, cast

from runs.core.json.aliases import normalise_key
from runs.core.json.values import JsonObject
from runs.core.problems import Problem
from runs.formats.base import Item
from runs.formats.files.any_case import names_in
from runs.formats.mapping import describes_records, value_at
from runs.formats.refusals import unknown_format
from runs.formats.shared import file_records
from runs.formats.source import Source

BUILT_IN = names_in(  # Modules of `runs.formats.readers`. One may list more readers in `OTHERS`.
    "native export checkpoints generic langgraph agents.claude_code agents.codex agents.codex_exec conversations "
    "agents.swe_agent agents.mini_swe_agent agents.openhands agents.atif otlp openai_agents openai_agents_state "
    "ag_ui temporal workflows.step_functions workflows.n8n workflows.burr workflows.crewai"
)
ENTRY_POINTS = "foldline.formats"
CONFIDENT = 50  # A lower score is a guess, and gives way to a match in another letter case.
_KEY = re.compile(r'"([\w -]{1,40})"\s*:')

logger = logging.getLogger(__name__)


class Format(Protocol):
    NAME: str  # For `--format`.
    TITLE: str  # For people.

    def sniff(self, source: Source) -> int:
        """How sure the reader is that the file is its own: 0 for not at all, 100 for certain."""

    def read(self, source: Source) -> Iterator[Item]:
        """Yield the events, or raise `Problem` with the line and the cause."""


@cache
def readers() -> dict[str, Format]:
    found = [cast(Format, import_module(f"runs.formats.readers.{module}")) for module in BUILT_IN]
    by_name = {reader.NAME: reader for module in found for reader in (module, *getattr(module, "OTHERS", ()))}
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            reader = entry.load()
            by_name.setdefault(reader.NAME, reader)
        except Exception:
            logger.exception("The format reader %s could not be loaded.", entry.value)
    return by_name


def named(name: str) -> Format:
    for reader in readers().values():
        if reader.NAME.replace("_", "-") == name.lower().replace("_", "-"):
            return reader
    raise Problem("unknown_format", f"There is no format {name[:60]!r}. Choose from: {', '.join(readers())}.")


def detect(source: Source, name: str | None = None, saved: JsonObject | None = None) -> Format:
    """The reader of that name, else the one with the best score. Also sets `source.any_case`.

    The `saved` mapping is for a file that came with none, that no reader is sure of, and that it fits.
    """
    if not source.start.strip():
        raise Problem("empty_file", "The file is empty. Check that the run wrote its log there.")
    candidates = [named(name)] if name else list(readers().values())
    score, best = _best_readers(source, candidates, any_case=False)
    if score < CONFIDENT:
        other_score, others = _best_readers(source, candidates, any_case=True)
        source.any_case = other_score > score
        if source.any_case:
            score, best = other_score, others
    if saved and not source.mapping:
        if score < CONFIDENT and _mapping_fits(saved, source):
            source.mapping = saved
            score, best = _best_readers(source, candidates, any_case=False)
        elif "dates" in saved:
            source.mapping = {"dates": saved["dates"]}
    if not name and score <= 0:
        raise unknown_format(source, readers())
    if len(best) > 1:
        choices = " or ".join(reader.NAME for reader in best)
        raise Problem("ambiguous_format", f"This could be {choices}. Name the format, as with --format {best[0].NAME}.")
    source.any_case = source.any_case or _has_other_case(source, getattr(best[0], "KEYS", ()))
    if source.any_case:
        source.warn(f"The keys are in another letter case than usual for {best[0].TITLE}. Check the result.")
    return best[0]


def alternatives(source: Source, chosen: Format) -> list[Format]:
    """The other readers that might read a file, best first. None where a mapping says how to read it."""
    scores = {name: _sniff(reader, source) for name, reader in readers().items() if reader is not chosen}
    ranked = [readers()[name] for name in sorted(scores, key=scores.__getitem__, reverse=True) if scores[name] > 0]
    return [] if describes_records(source.mapping) else ranked


def _has_other_case(source: Source, wanted: tuple[str, ...]) -> bool:
    """Whether a wanted key is there only in another case, such as `toolCalls` for `tool_calls`."""
    keys = set(_KEY.findall(source.start))
    return not {normalise_key(key) for key in keys}.isdisjoint(normalise_key(key) for key in wanted if key not in keys)


def _mapping_fits(saved: JsonObject, source: Source) -> bool:
    head = file_records.head_of(source, saved)
    paths = {field: path for field, path in saved.get("fields", {}).items() if path}
    found = {field: any(value_at(record, path) is not None for record in head) for field, path in paths.items()}
    return found.get("type", 2 * sum(found.values()) >= len(found))


def _best_readers(source: Source, candidates: list[Format], *, any_case: bool) -> tuple[int, list[Format]]:
    source.any_case = any_case
    scores = [_sniff(reader, source) for reader in candidates]
    top = max(scores, default=0)
    return top, [reader for reader, score in zip(candidates, scores, strict=True) if score == top]


def _sniff(reader: Format, source: Source) -> int:
    try:
        return reader.sniff(source)
    except Exception:  # A file that makes one reader raise may well be another's.
        logger.debug("%s failed to sniff %s.", reader.NAME, source.name, exc_info=True)
        return 0
