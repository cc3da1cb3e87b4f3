"""Reads the cells of a CSV as a spreadsheet wrote them, where that depends on what the column is for."""

import re

from runs.core.json.aliases import normalise_key
from runs.core.json.values import Json, JsonObject
from runs.formats import Source
from runs.formats.files.csv_rows import find_header
from runs.formats.readers.generic.fields import NAMES, count_in, price_in
from runs.formats.shared.file_records import from_cell

_LABELS = ("type", "subtype", "run", "id", "actor", "step", "call", "parent", "tool", "ok", "failed", "role", "model")
_AMOUNTS = {"input_tokens": count_in, "output_tokens": count_in, "cost": price_in}
_IDS = re.compile(r"(?i:(?:\b|_)(?:ids?|list))$|[a-z]I[dD]s?$")


class Cells:
    def __init__(self, source: Source, labels: tuple[str, ...] = ()) -> None:
        """`labels` are the columns that hold names and ids in a checkpoint table."""
        self.source, self.header = source, find_header(source.start) if source.layout == "table" else None
        fields = (*_LABELS, *_AMOUNTS, "content")
        self.fields = {name: field for field in fields for name in NAMES[field]} | dict.fromkeys(labels, "id")
        self.fields |= {normalise_key(path): field for field, path in source.mapping.get("fields", {}).items()}
        # A cost with a comma is counted as it stands, and is a number elsewhere only in a checkpoint's state.
        self.texts = ("content", "input_tokens", "output_tokens", *(() if labels else ("cost",)))
        cells = (item for row in (source.head if self.header else ()) for item in row.value.items())
        self.lists = {name for name, cell in cells if re.fullmatch(r"\d+(,\d+){2,}", cell)}

    def tidy(self, record: JsonObject, line: int | None = None) -> JsonObject:
        """The record with names trimmed and decimal commas read. With a `line`, unclear cells give warnings."""
        if not self.header:
            return record
        return {name: value for name, cell in record.items() if (value := self._value(name, cell, line)) is not None}

    def _value(self, name: str, cell: Json, line: int | None) -> Json:
        field, unclear = self.fields.get(normalise_key(name)), ""
        if field in _LABELS:
            return (from_cell(text) if (text := cell.strip()) else None) if isinstance(cell, str) else cell
        has_comma = self.header and self.header.separator == ";" and isinstance(cell, str) and "," in cell
        if field in _AMOUNTS and _AMOUNTS[field](cell) is None:
            unclear = "is not a number that can be read, so it is not counted"
        if has_comma and field not in self.texts and name not in self.lists and not _IDS.search(name):
            if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell):
                unclear = "has a comma that may mark decimals or thousands, so it stays text"
            elif type(number := from_cell(cell.replace(",", "."))) is float:
                return number
        if unclear and line and str(cell).strip():
            self.source.warn(
                f"Line {line}: the cell under {name!r} {unclear}. Write it like 1200 or 1.25.", on_page=True
            )
        return cell
