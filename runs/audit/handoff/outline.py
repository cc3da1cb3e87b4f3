"""The outline that both files open with: what the run was, and the steps that a reader should see first."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from accounts import clock
from runs.audit.handoff import changed, plan, steps
from runs.audit.handoff.phrases import Phrase, StepNumber, joined, logged
from runs.audit.handoff.plan import Place
from runs.audit.handoff.reading import Reading, finding_phrase
from runs.audit.handoff.steps import Step
from runs.audit.hooks import ApprovalSource
from runs.core import times
from runs.core.events.types import REPORTED
from runs.core.fold.approval_index import CLOSINGS
from runs.core.text import counted, text_of
from runs.core.timeline.titles import describe
from runs.display import costs, units
from runs.models import Run
from runs.selectors import timeline
from runs.selectors.costs import API_SECONDS, spending_of
from runs.selectors.run_list import is_quiet
from runs.selectors.runs import import_warnings

Item = TypeVar("Item")
MOST_LISTED = 50
_MOST_RELATIVES = 50


class Listing(NamedTuple):
    title: str
    lines: list[Phrase]
    total: int  # With those that are left out.
    whole: str = ""  # Where those are.

    @property
    def left_out(self) -> str:
        count = self.total - len(self.lines)
        return f"{count:,} more between the first and the last of these: see {self.whole}." if count else ""


class Outline(NamedTuple):
    name: Phrase
    status: str
    notice: Phrase
    facts: list[tuple[str, Phrase]]
    listings: list[Listing]

    @property
    def seqs(self) -> set[int]:
        """The steps that it refers to."""
        phrases = [phrase for _, phrase in self.facts] + [line for each in self.listings for line in each.lines]
        return {piece.seq for phrase in phrases for piece in phrase if isinstance(piece, StepNumber)}


def outline_of(reading: Reading) -> Outline:
    run, now = reading.run, times.micros(clock.now())
    status = run.status if not is_quiet(run, now) else "unfinished" if run.via else "quiet"
    notice: Phrase = [
        f"Exported from Foldline at {time_of(now)}, up to step {run.last_seq}. This is not evidence: it is a reading "
        "of the log, which anyone can edit. The run's evidence export is sealed, and holds every record whole."
    ]
    which: Phrase = [logged(run.slug), " in the project ", logged(run.project.name)]
    facts: list[tuple[str, Phrase]] = [("Run", which), ("Status", [status]), *_endings(reading), *_facts(run)]
    if not reading.derived.is_ready:
        facts.append(("Derived state", ["left out, since it was still being folded. Export again shortly."]))
    listings = [each for each in _listings(reading) if each.total]
    return Outline([logged(str(run))], status, notice, facts, listings)


def time_of(micros: int) -> str:
    return times.stamp(times.from_micros(micros))[:19].replace("T", " ") + " UTC"


def _endings(reading: Reading) -> Iterator[tuple[str, Phrase]]:
    """Why the run stopped, and its last words."""
    places, status = reading.places, reading.run.status
    wanted = {"failed": "run.failed", "halted": "console.halted", "paused": "console.paused"}.get(status)
    stops = [place for place in places if place.lead.type.removeprefix(REPORTED) == wanted]
    if status == "failed" and not stops:  # A trace fails with its root span.
        failed = [place for place in places if place.outcome == "failed"]
        stops = [place for place in failed if not place.lead.has_parent] or failed
    for step in reading.steps(stops[-1:], with_diffs=False):
        yield "Error" if status == "failed" else "Stopped", _why(step)
    answers = [place for place in places if place.role == "assistant" and place.lead.seq not in reading.abandoned]
    for step in reading.steps(answers[-1:], with_diffs=False):
        yield "Last answer", _said(step)


def _facts(run: Run) -> Iterator[tuple[str, Phrase]]:
    if not run.via or run.first_time != run.created:
        elapsed = run.last_time - run.first_time
        yield "Began", [time_of(run.first_time), f", and went on for {units.duration(elapsed)}" if elapsed else ""]
    totals = [counted(run.last_seq, "event"), counted(run.calls, "call"), counted(run.errors, "error")]
    if run.input_tokens or run.output_tokens:
        totals.append(f"{run.input_tokens:,} tokens in and {run.output_tokens:,} out")
    spending = spending_of(run, API_SECONDS)
    if split := costs.split(spending.parts):
        totals[-1] += f" (including {split})"
    yield "Totals", [", ".join(totals)]
    if cost := costs.text(spending.cost):
        yield "Cost", [f"{cost}. {costs.explanation(spending.cost)} {costs.copied(spending.copied_cost)}".strip()]
    for title, value in (("Imported from", run.via), ("Child of", run.parent), ("Forked from", run.forked_from)):
        if value:
            yield title, [logged(value)]
    facets = timeline.facets_of(run)
    for title, kind in (("Agents", "agent"), ("Tags", "tag")):
        if names := facets[kind]:
            more = " and more" * (len(names) > _MOST_RELATIVES)
            yield title, [*joined([logged(name)] for name in names[:_MOST_RELATIVES]), more]


def _listings(reading: Reading) -> Iterator[Listing]:
    places, page = reading.places, "the run's page"

    def of_steps(title: str, chosen: list[Place], line: Callable[[Step], Phrase]) -> Listing:
        return Listing(title, [line(step) for step in reading.steps(ends(chosen), with_diffs=False)], len(chosen), page)

    warnings = import_warnings(reading.run)
    yield Listing("Import warnings", [[logged(each, 1000)] for each in ends(warnings)], len(warnings), page)
    findings = [each for found in reading.findings.values() for each in found]
    lines: list[Phrase] = [[StepNumber(each.seq), ": ", *finding_phrase(each)] for each in ends(findings)]
    yield Listing("Findings", lines, len(findings), "the Findings tab of the run's page")
    approvals = plan.approvals_in(places)
    yield Listing("Approvals", [_approval(reading, each) for each in ends(approvals)], len(approvals), "the audit CSV")
    calls = [place for place in places if place.writes]
    for title, outcome in (("Refused calls", "rejected"), ("Failed calls", "failed")):
        yield of_steps(title, [place for place in calls if place.outcome == outcome], _bad_call)
    yield of_steps("Prompts", [place for place in places if place.role == "user"], _said)
    files, state = changed.in_state(reading)
    for title, found in (("Files changed", files or changed.by_calls(reading)), ("State changed", state)):
        yield Listing(title, [touched.phrase(name) for name, touched in ends([*found.items()])], len(found), page)
    children = Run.objects.filter(project=reading.run.project, parent=reading.run.slug, forked_from=None)
    children = children.exclude(pk=reading.run.pk).order_by("first_time", "pk")
    named = list(children.values_list("slug", "name", "status"))
    lines = [[logged(name or slug), f", {status}: the run ", logged(slug)] for slug, name, status in ends(named)]
    yield Listing("Sub-agents with runs of their own, which this file does not hold", lines, len(named), page)
    if tools := Counter(place.lead.name or "unnamed" for place in calls).most_common(MOST_LISTED + 1):
        used = joined([logged(name), f" × {count:,}"] for name, count in tools[:MOST_LISTED])
        yield Listing("Tools called", [[*used, " and more" * (len(tools) > MOST_LISTED)]], 1)


def ends(items: Sequence[Item]) -> Sequence[Item]:
    """The first and the last of many: how a run began and how it ended both matter."""
    half = MOST_LISTED // 2
    return items if len(items) <= MOST_LISTED else [*items[:half], *items[-half:]]


def _where(step: Step) -> Phrase:
    return [StepNumber(step.seq), " (abandoned)" * bool(step.abandoned_by), ": "]


def _said(step: Step) -> Phrase:
    blocks = [block for block in steps.blocks_of(step) if not block.title]
    words = "\n".join(text_of(block.value) for block in blocks if block.is_prose)
    return [*_where(step), logged(words or [block.value for block in blocks] or "", 400)]


def _bad_call(step: Step) -> Phrase:
    assert step.call
    call: Phrase = [logged(step.tool), " with ", logged(step.call["args"], 160)]
    why = step.call.get("error") or step.call.get("result")
    return [*_where(step), *joined([call, [logged(why, 300)] if why else []], ": ")]


def _why(step: Step) -> Phrase:
    values = [block.value for block in steps.blocks_of(step) if block.title in ("Error", "Reason", "Message")]
    return [*_where(step), logged(values[0], 1000) if values else "no reason is logged"]


def _approval(reading: Reading, places: list[Place]) -> Phrase:
    """A request, each vote, edit and decision on it, and what came of it."""
    told = [place for place in places if place.lead.type.endswith(("requested", "voted", *CLOSINGS))]
    first, *rest = reading.steps(told[:1] + told[1:][-10:] or places[:1], with_diffs=False)
    data = first.record.data
    subject = data.get("tool") or data.get("question") or data.get("summary")
    asked: Phrase = [logged(subject or first.entry.approval or "a change")]
    if data.get("args"):
        asked += [" with ", logged(data["args"], 160)]
    is_request = first.record.type.endswith("requested")
    answers = [_answer(step) for step in (rest if is_request else [first, *rest])]
    if not any(place.lead.type.endswith(CLOSINGS) for place in places):
        answers.append(["no decision is logged"])
    if not first.is_second_hand:
        for _, cells in ApprovalSource.installed.cells({(reading.run.pk, first.entry.approval or "")}):
            answers.append([f"outcome: {cells.columns['outcome']}"] if cells.columns["outcome"] else [])
    source = " (second-hand, from an import or a fork)" * first.is_second_hand
    return [StepNumber(first.seq), source, ": ", *joined([asked, *answers], "; ")]


def _answer(step: Step) -> Phrase:
    record = step.record
    verb = next((name for name in CLOSINGS if record.type.endswith(name)), "").removeprefix("approval.")
    phrase: Phrase = [verb or ("a vote to approve" if record.type.endswith("voted") else "noted")]
    phrase += [*steps.decider_of(step), " at ", StepNumber(step.seq)]
    if edit := steps.edit_of(record):
        phrase += [", with the edit ", logged(describe(edit))]
    if "answer" in record.data:
        phrase += [", with ", logged(record.data["answer"])]
    if reason := record.data.get("reason"):
        phrase += [", saying ", logged(reason)]
    return phrase
