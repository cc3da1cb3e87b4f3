"""Checks an export with no database: evidence.zip, or a log.jsonl on its own."""

import csv
import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import IO, NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from runs.core import limits
from runs.core.events import records
from runs.core.problems import Problem
from runs.evidence import audit_csv, chains, seals
from runs.evidence.bundles import AUDIT_CSV, LOG, SEAL
from runs.evidence.chains import Chain, ChainHead, broken
from runs.evidence.seals import Seal
from runs.formats.files.decoding import unpacked

_LONGEST = 256 * limits.MIB  # The limit on a line or a seal, so that a small zip cannot fill the memory.
_CSV_HEADER = re.compile(rb'(?:\xef\xbb\xbf)?"?project"?[,;\t]"?run"?[,;\t]')  # Also as a spreadsheet saves it.
# The cells that no projection adds to.
_FROM_RECORD = (
    "project",
    "recorded_at",
    "time",
    "type",
    "by",
    "actor",
    "decision",
    "reason",
    "changes",
    "prev",
    "data",
)

Chains = dict[str, Chain]


class Checked(NamedTuple):
    heads: list[ChainHead]
    seal: Seal | None


def check(path: Path, pinned: Ed25519PublicKey | None = None, earlier: Seal | None = None) -> Checked:
    """Check an export, and raise a Problem that names the first thing wrong."""
    if _is_zip(path):
        with _bundle(path) as archive:
            seal = seals.read(_seal_in(archive), pinned)
            found = _check_bundle(archive, seal, earlier)
    elif pinned and not earlier:
        raise Problem("no_seal", "This file has no seal, so no key can vouch for it. Check an evidence.zip instead.")
    else:
        with path.open("rb") as file, unpacked(file) as log:
            seal, found = None, _follow(log, earlier)
        if not found:
            raise broken("The file holds no records.")
    for chain in found.values():
        chain.end()
    if earlier:
        _check_nothing_is_gone(found, seal, earlier)
    return Checked([chain.head for chain in found.values()], seal)


def read_seal(path: Path, pinned: Ed25519PublicKey | None = None) -> Seal:
    """Read a seal.json, or the one in an evidence.zip."""
    if not _is_zip(path):
        with path.open("rb") as file:
            return seals.read(file.read(_LONGEST), pinned)
    with _bundle(path) as archive:
        return seals.read(_seal_in(archive), pinned)


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"


@contextmanager
def _bundle(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sorted(archive.namelist()) != sorted((AUDIT_CSV, LOG, SEAL)):
                held = ", ".join(archive.namelist()[:10]) or "nothing"
                raise broken(f"Evidence holds {AUDIT_CSV}, {LOG} and {SEAL}, and nothing else. This zip holds {held}.")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise broken(f"The zip file is damaged or cut short: {error}.") from None


def _seal_in(archive: zipfile.ZipFile) -> bytes:
    with archive.open(SEAL) as file:
        return file.read(_LONGEST)


def _check_bundle(archive: zipfile.ZipFile, seal: Seal, earlier: Seal | None) -> Chains:
    changed = [name for name in (LOG, AUDIT_CSV) if _digest(archive, name) != seal.files.get(name)]
    if changed == [LOG]:
        _compare(archive, suspect=LOG)  # The CSV has every record's true hash, and so finds the changed one.
    with archive.open(LOG) as log:
        found = _follow(log, earlier, seal.project)
    heads = {head.run: head for head in seal.heads}
    for run in found.keys() - heads.keys():
        raise broken(f"Run {run}, seq 1: the run is in {LOG} but not in the seal.")
    for run, head in heads.items():
        found.get(run, Chain(seal.project, run)).end(head)
    if LOG not in changed:
        _compare(archive, suspect=AUDIT_CSV, cells=_FROM_RECORD if changed else ())
    if changed:
        raise broken(f"{changed[0]} is not the file that was sealed: its SHA-256 differs.")
    return found


def _digest(archive: zipfile.ZipFile, name: str) -> str:
    digest = hashlib.sha256()
    with archive.open(name) as file:
        while block := file.read(limits.MIB):
            digest.update(block)
    return digest.hexdigest()


def _lines(log: IO[bytes]) -> Iterator[bytes]:
    """The log's lines. Only LF ends one: any other byte is part of what was hashed."""
    reader = io.BufferedReader(log, limits.MIB)  # type: ignore[type-var]
    return (line.removesuffix(b"\n") for line in iter(partial(reader.readline, _LONGEST), b""))


def _follow(log: IO[bytes], earlier: Seal | None, project: str | None = None) -> Chains:
    sealed = {head.run: head for head in earlier.heads} if earlier else {}
    found: Chains = {}
    for number, line in enumerate(_lines(log), 1):
        if number == 1 and _CSV_HEADER.match(line):
            detail = f"This is an audit CSV, which cannot be checked alone. Check an evidence.zip or a {LOG} instead."
            raise Problem("not_a_log", detail)
        try:
            record = chains.parse(line, "This")
            if line.endswith(b"\r"):
                raise broken("The line ends were changed to CRLF, and with them every hash. Use the file as it came.")
            project = project or record.project
            if record.run not in found:
                found[record.run] = Chain(project, record.run, sealed.get(record.run))
            found[record.run].add(record, records.hash_of(line))
        except Problem as problem:
            raise broken(f"{problem.detail} (Found at line {number} of the log.)") from None
    return found


def _compare(archive: zipfile.ZipFile, *, suspect: str, cells: tuple[str, ...] = ()) -> None:
    """Check that the CSV has one row for each line of the log, in the same order."""
    with archive.open(LOG) as log, archive.open(AUDIT_CSV) as file:
        rows = csv.DictReader(io.TextIOWrapper(file, "utf-8-sig", "replace", newline=""))
        try:
            for number, (line, row) in enumerate(zip_longest(_lines(log), rows), 1):
                if line is None or row is None or not _agree(line, row, cells):
                    raise broken(_describe_difference(suspect, number, line, row))
        except csv.Error as error:
            raise broken(f"{AUDIT_CSV} cannot be read at line {rows.line_num}: {error}.") from None


def _agree(line: bytes, row: dict[str, str], cells: tuple[str, ...]) -> bool:
    if row.get("hash") != records.hash_of(line):
        return False
    if not cells:
        return True
    true = audit_csv.row_of(records.decode(line), row["hash"])
    if true.decision and not true.changes:  # The change that was not committed is in the request's record.
        cells = tuple(name for name in cells if name != "changes")
    return all(row.get(name) == audit_csv.cell(getattr(true, name)) for name in ("run", "seq", *cells))


def _describe_difference(suspect: str, number: int, line: bytes | None, row: dict[str, str] | None) -> str:
    if suspect == LOG and row:
        fate = "is missing, since the log was cut short" if line is None else "was changed, moved or removed"
        return f"Run {row.get('run')}, seq {row.get('seq')}: the record {fate}. (Found at line {number} of {LOG}.)"
    if suspect == AUDIT_CSV and line:
        record = records.decode(line)
        return f"Run {record.run}, seq {record.seq}: its row in {AUDIT_CSV} was changed, moved or removed."
    return f"{suspect} goes on after the {number - 1:,} records that were sealed."


def _check_nothing_is_gone(found: Chains, seal: Seal | None, earlier: Seal) -> None:
    """Check that no run of the earlier seal is missing.

    Only the export of a whole project can show that. Any other must hold at least one of the seal's runs.
    """
    project = seal.project if seal else next(iter(found.values())).project
    absent = [head for head in (*earlier.heads, *earlier.removed) if head.run not in found]
    if project == earlier.project and seal and seal.run is None:
        chains.check_absent(absent, {head.run: head for head in seal.removed})
    elif project != earlier.project or found.keys().isdisjoint(head.run for head in earlier.heads):
        raise Problem("other_seal", "The earlier seal covers none of the runs in this file.")
