"""Compares two sets of runs: their figures, their failure groups and their tools."""

import re
from collections.abc import Callable
from statistics import median
from typing import NamedTuple
from urllib.parse import parse_qs

from django.db.models import Count

from approvals.stats import figures
from approvals.stats.figures import Figures
from approvals.stats.selection import Selection, runs_with
from runs.core import differences, facets, run_filters
from runs.core.differences import Evidence, Verdict
from runs.core.fold.usage import COST_SCALE
from runs.core.json.values import JsonObject
from runs.core.problems import Problem
from runs.core.run_filters import Given
from runs.core.significance import Share
from runs.models import Facet
from runs.selectors import failures

MOST_COMPARED = 200  # Failure groups, and as many tools: those that most runs have.
_ADDRESS = re.compile(r"^(https?:|/)[^?]*\??|^\?")
_SCALES = {"cost": COST_SCALE, "duration_ms": 1000}
_NO_FILTERS = ("cursor", "after", "window", "group", "measure", "page", "reach")  # A pasted address may hold these.


class Amount(NamedTuple):
    median: float | None
    of: int  # Runs.
    is_estimate: bool = False


class Difference(NamedTuple):
    key: str
    title: str
    a: Share | Amount
    b: Share | Amount
    link: Given  # What narrows a set to the runs that it counts.
    verdict: Verdict

    def as_json(self) -> JsonObject:
        verdict, evidence, scale = self.verdict, self.verdict.evidence, _SCALES.get(self.key, 1)

        def side(value: Share | Amount) -> JsonObject:
            if isinstance(value, Share):
                return {"runs": value.hits, "of": value.of}
            return {"median": value.median and value.median / scale, "of": value.of}

        return {
            "key": self.key,
            "title": self.title,
            "a": side(self.a),
            "b": side(self.b),
            "verdict": verdict.level,
            "words": f"{verdict.headline}. {verdict.detail}",
            "p": evidence and evidence.p,
            "adjusted_p": verdict.adjusted_p,
            "interval": evidence and evidence.interval,
        }


class Comparison(NamedTuple):
    totals: tuple[Figures, Figures]
    shared: int  # Runs that are in both sets.
    measures: list[Difference]
    failures: list[Difference]  # These two have the surest differences first.
    tools: list[Difference]
    not_compared: int  # Rare failure groups and tools.
    whole_runs: str  # A warning, if a model or an agent picks a set.

    @property
    def overlap(self) -> str:
        return differences.overlap(self.totals[0].runs, self.totals[1].runs, self.shared)


class _Unjudged(NamedTuple):
    key: str
    title: str
    a: Share | Amount
    b: Share | Amount
    link: Given
    evidence: Evidence | None


_Counts = dict[str, tuple[str, int]]  # By key, a title and how many runs have it.


def side_of(name: str, text: str, common: Given, now: int) -> Given:
    """One set's filters, from a query of the run list or its whole address."""
    query = parse_qs(_ADDRESS.sub("", text.strip()), keep_blank_values=True)
    for each, values in query.items():
        is_filter = each in run_filters.NAMES or facets.is_kind(each)
        if not (is_filter or each in _NO_FILTERS) or (len(query) == 1 and is_filter and not any(values)):
            detail = f"{name} must hold filters of the run list, such as tag=prompt-v2&status=failed"
            raise Problem("bad_parameter", f"{detail}, not {text[:60]!r}.")
    given = run_filters.joined(common, run_filters.given(query))
    try:
        run_filters.parse(given, now)
    except Problem as problem:
        raise Problem(problem.code, f"In {name}: {problem.detail}") from None
    return given


def compare(a: Selection, b: Selection) -> Comparison:
    """The figures are of the whole sets. The verdicts are of those sets, less the runs that they share."""
    runs = {int(each.key or 0): each for each in figures.by_group([*{*a.ids, *b.ids}], figures.EACH_RUN)}
    whole = (runs.keys() & a.ids, runs.keys() & b.ids)
    sets = [frozenset(ids) for ids in (*whole, *differences.apart(*whole))]
    groups, rare_groups = _by_presence("failure", sets, _failure_counts)
    tools, rare_tools = _by_presence("tool", sets, _tool_counts)
    shared = len(whole[0] & whole[1])
    judged = sorted(_judged(groups + tools, shared), key=_surest_first)
    return Comparison(
        (figures.total(a.ids), figures.total(b.ids)),
        shared,
        _judged(_measures([[runs[pk] for pk in ids] for ids in sets]), shared),
        [each for each in judged if "failure" in each.link],
        [each for each in judged if "tool" in each.link],
        rare_groups + rare_tools,
        _whole_runs(a.given, b.given),
    )


def _whole_runs(*sets: Given) -> str:
    kinds = [kind for kind in figures.OWN_USAGE if any(kind in [*each, *each.get("without", ())] for each in sets)]
    if not (names := " or ".join(kinds)):
        return ""
    return (
        f"These figures are of whole runs, with the calls of every {' and '.join(kinds)} in them. "
        f"A breakdown by {names} gives each only its own cost and tokens, so its figures can be lower."
    )


# In what follows, `sets` are A and B as they are shown, and then A and B as they are tested.


def _measures(sets: list[list[Figures]]) -> list[_Unjudged]:
    def rate(key: str, title: str, link: Given, of: Callable[[Figures], Share]) -> _Unjudged:
        shares = [Share(sum(of(run).hits for run in runs), sum(of(run).of for run in runs)) for runs in sets]
        return _Unjudged(key, title, shares[0], shares[1], link, differences.of_rates(*shares[2:]))

    def amount(key: str, title: str, of: Callable[[Figures], int | None]) -> _Unjudged:
        """A run that is under way would seem cheap and quick, and a fork cheap and slow."""
        counted = [[run for run in runs if run.ended and not run.forks] for runs in sets]
        values = [[value for run in runs if (value := of(run)) is not None] for runs in counted]
        a, b = (
            Amount(
                median(each) if each else None, len(each), key == "cost" and any(run.cost.is_estimate for run in runs)
            )
            for each, runs in zip(values[:2], counted, strict=False)
        )
        return _Unjudged(key, title, a, b, {}, differences.of_amounts(*values[2:]))

    return [
        rate("failure_rate", "Failure rate", {"status": ["failed"]}, lambda run: Share(run.failed, run.ended)),
        amount("cost", "Cost of a run", lambda run: None if run.cost.unpriced_calls else run.cost.amount),
        amount("tokens", "Tokens of a run", lambda run: run.tokens.total or None),
        amount("duration_ms", "Duration of a run", lambda run: run.duration),
        rate("asked", "Asked for approval", {"asked": ["any"]}, lambda run: Share(run.asking, run.runs)),
    ]


def _by_presence(
    name: str, sets: list[frozenset[int]], read: Callable[[list[int]], _Counts]
) -> tuple[list[_Unjudged], int]:
    """The share of runs that have each of the commonest values of a filter, and how many values are left out."""
    counts = {ids: read([*ids]) for ids in set(sets)}
    both = {key: title for ids in sets[:2] for key, (title, _) in counts[ids].items()}

    def share(ids: frozenset[int], key: str) -> Share:
        return Share(min(counts[ids].get(key, ("", 0))[1], len(ids)), len(ids))

    found = []
    for key in sorted(both, key=lambda key: (-sum(share(ids, key).hits for ids in sets[:2]), key))[:MOST_COMPARED]:
        a, b, *tested = (share(ids, key) for ids in sets)
        found.append(_Unjudged(key, both[key], a, b, {name: [key]}, differences.of_rates(*tested)))
    return found, len(both) - len(found)


def _failure_counts(ids: list[int]) -> _Counts:
    return {each.id: (each.title, each.run_count) for each in failures.groups(runs_with(ids), reach=None).groups}


def _tool_counts(ids: list[int]) -> _Counts:
    rows = Facet.objects.filter(run__in=runs_with(ids), kind="tool").values_list("value").annotate(Count("run"))
    return {tool: (tool, runs) for tool, runs in rows}


def _judged(family: list[_Unjudged], shared: int) -> list[Difference]:
    verdicts = differences.verdicts([each.evidence for each in family])
    verdicts = [*map(differences.with_basis, verdicts)] if shared else verdicts
    return [Difference(*each[:5], verdict) for each, verdict in zip(family, verdicts, strict=True)]


def _surest_first(each: Difference) -> tuple[float, float]:
    evidence = each.verdict.evidence
    return (round(evidence.p, 12), -abs(evidence.lean)) if evidence else (1, 0)
