"""Prices runs, each from where the last pricing stopped. An append does nothing for it.

The rows are a cache, keyed by the prices' version. They are worked out with no lock, and stored in short transactions.
"""

import math
import time
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from django.db import Error
from django.db.models import BigIntegerField, Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Cast

from accounts import clock
from accounts.models import Project
from runs.core import times
from runs.core.events.records import Record, decode
from runs.core.fold import fold
from runs.core.json.values import loads
from runs.core.pricing import bill as bills
from runs.core.pricing.bill import Bill, Line
from runs.core.pricing.estimate import Estimate, estimate_of
from runs.core.pricing.prices import OwnPrice, PriceBook
from runs.core.problems import Problem
from runs.models import CustomPrice, Run, RunCost, RunUsage, SavedBill
from runs.store import database, record_lines
from runs.store.lookups import joined
from runs.store.projections import registry

HAS_USAGE = Q(input_tokens__gt=0) | Q(output_tokens__gt=0) | Q(cost__gt=0) | Q(has_uncounted=True)

_RUNS_A_TRANSACTION = 50
_PAGE_SEQS = 1000
_LEAST_SAVED = 200  # A run with fewer records is quicker to read again than to keep a bill for.
_QUIET_MICROS = 30 * 10**6
_MANY_CALLS, _REST_MICROS_A_CALL = 5000, 400
_COLUMNS = ("project", "slug", "last_seq", "status", "via", "budget")


class _Priced(NamedTuple):
    run: Run
    bill: Bill
    seq: int  # How far the bill has read.
    lines: list[Line] | None  # None if the time ran out.


def book_of(project_id: int) -> PriceBook:
    rows = CustomPrice.objects.filter(project=project_id).values_list(*OwnPrice._fields)
    return PriceBook([OwnPrice(*row) for row in rows])


def key_of(book: PriceBook) -> str:
    return f"{bills.VERSION} {fold.VERSION} {book.version}"


def out_of_date(runs: QuerySet[Run], book: PriceBook) -> QuerySet[Run]:
    current = RunCost.objects.filter(run=OuterRef("pk"), key=key_of(book), last_seq__gte=OuterRef("last_seq"))
    return runs.filter(HAS_USAGE).exclude(Exists(current))


def catch_up(runs: QuerySet[Run], book: PriceBook, deadline: float) -> int:
    """Price those of one project's runs that are out of date, the newest first. Return how many are left."""
    waiting = out_of_date(runs, book).order_by("-pk")
    # The records are found by their entries, so a run that awaits a refold must wait for that.
    ready = waiting.filter(Q(versions=registry.versions()) | Q(refold__is_damaged=True)).exclude(_is_resting(book))
    if not (left := waiting.count()):
        return 0
    batch = list(ready.select_related(None).only(*_COLUMNS)[:_RUNS_A_TRANSACTION])
    while batch and time.monotonic() < deadline:
        left -= price(batch, book, deadline)
        is_last = len(batch) < _RUNS_A_TRANSACTION
        following = ready.filter(pk__lt=batch[-1].pk).select_related(None).only(*_COLUMNS)
        batch = [] if is_last else list(following[:_RUNS_A_TRANSACTION])
    return max(left, 0)


def _is_resting(book: PriceBook) -> Exists:
    """Summing takes time in proportion to a run's calls, so a long one that is still growing waits in proportion."""
    since = times.micros(clock.now()) - Cast("calls", BigIntegerField()) * _REST_MICROS_A_CALL
    long = RunCost.objects.filter(run=OuterRef("pk"), key=key_of(book), calls__gt=_MANY_CALLS)
    return Exists(long.filter(priced_at__gt=since))


def price_quiet_runs() -> None:
    """A background job. While records are arriving it takes only a fortieth of the time, so as not to slow them."""
    now = times.micros(clock.now())
    is_busy = Run.objects.filter(updated__gt=now - 2 * 10**6).exists()
    deadline = time.monotonic() + (0.25 if is_busy else 10)
    for project in list(Project.objects.order_by("?").values_list("pk", flat=True)):
        if time.monotonic() < deadline:
            quiet = Run.objects.filter(project=project, updated__lt=now - _QUIET_MICROS)
            catch_up(quiet, book_of(project), deadline)


def estimate(run: Run) -> Estimate:
    """The cost since the run's budget was last renewed, with the prices that give it."""
    book = book_of(run.project_id)
    bill, seq = bill_of(run, book, math.inf)
    return estimate_of(bill, book, renewed_at(run), seq)


def renewed_at(run: Run) -> int:
    return int(loads(run.budget).get("cost_renewed_at", 0))


def price(runs: Sequence[Run], book: PriceBook, deadline: float) -> int:
    """Price some runs of one project, and return how many of them are done."""
    priced = []
    for run in runs:
        try:
            priced.append(_work_out(run, book, deadline))
        except Problem:  # Retention has removed it meanwhile.
            continue
        if time.monotonic() > deadline:
            break
    try:
        _save(priced, key_of(book))
    except (Error, Problem) as error:
        if isinstance(error, Error) and not database.is_outage(error):
            raise
        return 0  # Pages stay readable while storage takes no writes.
    return sum(each.lines is not None for each in priced)


def bill_of(run: Run, book: PriceBook, deadline: float) -> tuple[Bill, int]:
    """The run's bill, and the seq that it has read to by the deadline."""
    saved = SavedBill.objects.filter(run=run, key=key_of(book), last_seq__lte=run.last_seq)
    found = saved.first() if _keeps_bill(run) else None
    bill = msgspec.msgpack.decode(zlib.decompress(found.bill), type=Bill) if found else Bill()
    seq = found.last_seq if found else 0
    while seq < run.last_seq:
        after, seq = seq, min(seq + _PAGE_SEQS, run.last_seq)
        for record in _records(run, after, seq):
            bill.add(record)
        if time.monotonic() > deadline:
            break
    return bill, seq


def _keeps_bill(run: Run) -> bool:
    """One that is still going may be priced every second, for its budget."""
    return run.last_seq >= _LEAST_SAVED or (run.last_seq >= 30 and run.status == "running" and not run.via)


def _records(run: Run, after: int, through: int) -> Iterator[Record]:
    sql = f"""SELECT entry.seq, {record_lines.IF_SHORT} FROM runs_entry entry {joined("runs_record", "record")}
        WHERE entry.run_id = %s AND entry.seq > %s AND entry.seq <= %s
        AND (entry.is_span OR entry.type IN ({", ".join(["%s"] * len(bills.TYPES))})) ORDER BY entry.seq"""
    for seq, line in database.fetch(sql, [run.pk, after, through, *bills.TYPES]):
        try:
            yield decode(line or record_lines.whole(run.pk, seq))
        except msgspec.DecodeError:  # `verify` reports a damaged record. It must not keep other runs from a price.
            continue


def _work_out(run: Run, book: PriceBook, deadline: float) -> _Priced:
    bill, seq = bill_of(run, book, deadline)
    if seq < run.last_seq:
        return _Priced(run, bill, seq, None)
    lines, known = [], len(bill.prices)
    for line in bill.lines(book):
        lines.append(line)
        # However short the time, each turn gets further than the last.
        if len(bill.prices) > known + _LEAST_SAVED and time.monotonic() > deadline:
            return _Priced(run, bill, seq, None)
    return _Priced(run, bill, seq, lines)


def _save(priced: list[_Priced], key: str) -> None:
    long = [each for each in priced if _keeps_bill(each.run)]
    packed = {each.run.pk: zlib.compress(msgspec.msgpack.encode(each.bill), 1) for each in long}
    now = times.micros(clock.now())
    done = {each.run.pk: _rows(each, key, now) for each in priced if each.lines is not None}
    with database.write_transaction():
        present = set(Run.objects.filter(pk__in=[*packed, *done]).values_list("pk", flat=True))
        saved = [SavedBill(run=run, key=key, last_seq=seq, bill=packed[run.pk]) for run, _, seq, _ in long]
        saved = sorted((each for each in saved if each.pk in present), key=lambda each: each.pk)
        fields = ["key", "last_seq", "bill"]
        SavedBill.objects.bulk_create(saved, update_conflicts=True, unique_fields=["run"], update_fields=fields)
        SavedBill.objects.filter(run__in=done.keys() - packed.keys()).delete()
        # The row of a run's cost is the lock on its usage, for servers that price it at the same time.
        ids = sorted(present & done.keys())
        RunCost.objects.bulk_create([RunCost(run_id=pk) for pk in ids], ignore_conflicts=True)
        stored = RunCost.objects.filter(run__in=ids).order_by("pk").select_for_update()
        ids = [each.pk for each in stored if each.key != key or each.last_seq < done[each.pk][0].last_seq]
        fields = [field.name for field in RunCost._meta.fields if not field.primary_key]
        costs = [done[pk][0] for pk in ids]
        RunCost.objects.bulk_create(costs, update_conflicts=True, unique_fields=["run"], update_fields=fields)
        RunUsage.objects.filter(run__in=ids).delete()
        RunUsage.objects.bulk_create([row for pk in ids for row in done[pk][1]])


def _rows(priced: _Priced, key: str, now: int) -> tuple[RunCost, list[RunUsage]]:
    run, bill, lines = priced.run, priced.bill, priced.lines or []
    copied = bills.sums_of([line for line in lines if line.seq < bill.forked_at])
    renewal = renewed_at(run)
    recent = bills.sums_of([line for line in lines if line.seq > renewal])
    cost = RunCost(run=run, key=key, last_seq=priced.seq, priced_at=now, **bills.sums_of(lines))
    cost.copied_cost = copied["logged_cost"] + copied["priced_cost"]
    cost.budget_used = recent["logged_cost"] + recent["priced_cost"]
    own = bills.sums_by_model_and_agent([line for line in lines if line.seq > bill.forked_at])
    return cost, [
        RunUsage(run=run, project_id=run.project_id, model=model, agent=agent, **sums)
        for (model, agent), sums in own.items()
    ]


def forget(runs: QuerySet[Run]) -> None:
    """Have these runs priced again from their first record."""
    with database.write_transaction():
        SavedBill.objects.filter(run__in=runs).delete()
        RunCost.objects.filter(run__in=runs).update(key="")


def delete_orphans() -> None:
    """On PostgreSQL, a run may be removed while its cost is being stored."""
    for model in (RunCost, RunUsage, SavedBill):
        if (orphans := model.objects.exclude(Exists(Run.objects.filter(pk=OuterRef("run_id"))))).exists():
            with database.write_transaction():
                orphans.delete()
