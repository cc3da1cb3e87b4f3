"""Fills the demo's empty project."""

from functools import partial
from typing import NamedTuple

from accounts import access, clock, one_time_links, services
from accounts.access import Principal
from accounts.models import Role, Ticket
from approvals import policies
from approvals import services as approvals
from config.demo import coding, refunds, sample_runs, tickets
from config.demo.runtime import Gate
from config.demo.script import Script
from runs import forks, log, reducers
from runs.core.events.event import normalise
from runs.core.json.values import JsonObject
from runs.selectors import blame
from runs.selectors.runs import get_run

POLICY = """\
[[rule]]
name = "large refunds"
tool = "refund*"
when = "args.amount > 500"
action = "review"
risk = "high"
expires_in = "4h"

[[rule]]
name = "production SQL"
tool = "run_sql"
when = 'args.database == "production"'
action = "review"
risk = "high"

[[limit]]
name = "daily refunds"
tool = "refund*"
sum = "args.amount"
max = 5000
within = "24h"
"""
REDUCERS = """\
[[reducer]]
tool = "get_subscription"
path = "/subscriptions/{args.id}"
set = "result"

[[reducer]]
tool = "change_plan"
path = "/subscriptions/{args.id}"
merge = "{'plan': args.plan}"

[[reducer]]
tool = "cancel_subscription"
path = "/subscriptions/{args.id}"
merge = "{'status': 'cancelled', 'renews': null}"
"""
REASONS = {
    "refund": "The carrier confirmed the damage.",
    "first-try": "3,120 rows still hold a value, and there is no lock timeout.",
    "second-try": "Archived and bounded. Go ahead.",
    "check-1": "Linting changes nothing.",
}


class Seeded(NamedTuple):
    link: str  # The path that signs the visitor in.
    key: str


def seed() -> Seeded:
    project = services.ensure_project(services.DEFAULT_PROJECT)
    visitor = services.add_member(project=project, name="demo", role=Role.ADMIN, by="cli").user
    scripted = services.add_member(project=project, name="scripted-approver", role=Role.APPROVER, by="cli").user
    key = services.add_key(project=project, name="demo-agent", by="cli")
    policies.save(project, POLICY, by="cli")
    reducers.save(project, REDUCERS, by="cli")
    runtime, approver = access.for_token(key), access.for_member(scripted.pk, project.name)
    assert runtime is not None
    assert approver is not None

    def scripted_run(run: str, actor: str, ago: float) -> tuple[Script, Gate]:
        return Script(partial(_append, runtime, run), actor, ago), partial(_decide, runtime, approver, run)

    _append_all(runtime, dict(tickets.runs()))
    batch: list[JsonObject] = []  # Hundreds of events, so one commit.
    sample_runs.reconciliation(Script(batch.append, "ledger-agent", 50))
    _append(runtime, "reconcile-march", *batch)
    _fork_before_the_bad_write(runtime)
    sample_runs.onboarding(scripted_run("onboard-northwind", "sales-agent", 20)[0])
    sample_runs.migration(*scripted_run("migration-0042", "schema-agent", 4))
    coding.clear_warnings(*scripted_run("lint-shop", "coding-agent", 4))
    agent, _ = scripted_run("subscription-88", "billing-agent", 4)
    sample_runs.subscription(agent, partial(approvals.ask, runtime, "subscription-88"))
    agent, gate = scripted_run("refund-4416", "support-agent", 4)
    case = refunds.Case("Bookshelf", 640, "Two shelves were split.", "no photo was attached")
    refunds.handle(agent, refunds.FIRST_ORDER - 1, case, gate)
    return Seeded(one_time_links.issue(Ticket.Purpose.SIGN_IN, visitor), key)


def _append(runtime: Principal, run: str, *raws: JsonObject) -> None:
    log.append(runtime.project, run, [log.Incoming(normalise(raw)) for raw in raws], by=runtime.by)


def _append_all(runtime: Principal, runs: dict[str, list[JsonObject]]) -> None:
    with log.writing(runtime.project, runtime.by, *runs) as transaction:
        for run, raws in runs.items():
            transaction.open(run).append([log.Incoming(normalise(raw)) for raw in raws])


def _decide(runtime: Principal, approver: Principal, run: str, request: JsonObject) -> JsonObject:
    approval = asked = approvals.ask(runtime, run, request)
    if asked.status == "pending":
        approves, grant = asked.id != "first-try", {"scope": "key", "for": "8h"} if asked.id == "check-1" else None
        approval = approvals.decide(
            approver, run, asked.id, approves=approves, digest=asked.digest, reason=REASONS[asked.id], grant=grant
        )
    if approval.status == "approved":
        approval = approvals.claim(runtime, run, asked.id, claimant=asked.digest)
    return approval.as_json(clock.now())


def _fork_before_the_bad_write(runtime: Principal) -> None:
    source = get_run(runtime.project, "reconcile-march")
    bad_write = blame.writes(source, "/state/ledger/currency", source.last_seq, 1)[0].entry
    fork = forks.fork(
        source, at=(bad_write.begin_seq or 1) - 1, slug="reconcile-march-retry", change=None, by=runtime.by
    )
    agent = Script(partial(_append, runtime, fork.slug), "ledger-agent", 2)
    agent.reply("I will convert this one invoice and leave the ledger's own currency alone.")
    converted = {"merge": {"converted": {"INV-2113": {"rate": 1.08}}}}
    agent.call("convert_currency", {"invoice": "INV-2113", "to": "EUR"}, {"rate": 1.08}, converted, actor="fx-agent")
    agent.emit("run.completed", result="The ledger stays in EUR.", partial=True)
