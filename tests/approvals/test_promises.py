"""Whatever happens in whatever order: what was approved is what runs, at most once, and silence is never yes."""

import itertools
from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from accounts import services as accounts
from approvals import policies, services
from runs.store import fold_cache

IDS = st.sampled_from("ab")
AMOUNTS = st.sampled_from([10, 900])
# Each policy, and how many people it wants for an amount: 0 allows, 99 denies.
POLICIES = {
    "": lambda amount: 1,
    '[[rule]]\nname="two"\nwhen="args.amount > 500"\naction="review"\napprovers=2': lambda amount: 1 + (amount > 500),
    '[[rule]]\nname="small"\nwhen="args.amount < 500"\naction="allow"': lambda amount: int(amount >= 500),
    '[[rule]]\nname="large"\nwhen="args.amount > 500"\naction="deny"': lambda amount: 99 if amount > 500 else 1,
}


@pytest.mark.once
def test_the_three_promises_hold(project, runtime, admin, approver, second, monkeypatch):
    numbers, clock, granted = itertools.count(), [timezone.now()], []
    monkeypatch.setattr(timezone, "now", lambda: clock[0])
    people = st.sampled_from([approver, second])

    class World(RuleBasedStateMachine):
        """Keeps its own account, from replies alone, of who said yes to what."""

        @initialize(text=st.sampled_from(list(POLICIES)), amount=AMOUNTS, voters=st.lists(people, max_size=2))
        def start(self, text, amount, voters):
            self.may_decide = {}
            for person in (approver, second):
                self.set_role(person, "approver")
            self.run, self.total, self.halted = f"r{next(numbers)}", 0, False
            self.cards, self.deadlines, self.yes, self.vetoed, self.executed, self.totals = {}, {}, {}, set(), {}, {}
            self.set_policy(text)
            runtime.append(self.run, {"type": "checkpoint", "change": {"snapshot": {"total": 0}}})
            self.ask("a", amount)
            self.ask("b", amount)
            for person in voters:
                self.approve("a", person, None, True)

        def teardown(self):
            for id in getattr(self, "cards", ()):
                self.claim(id, None)

        def status(self, id):
            return runtime.read(f"runs/{self.run}/approvals/{id}")["status"]

        @rule(text=st.sampled_from(list(POLICIES)))
        def set_policy(self, text):
            policies.save(project, text, by="cli")
            self.wanted = POLICIES[text]

        @rule(person=people, role=st.sampled_from(["approver", "viewer"]))
        def set_role(self, person, role):
            accounts.change_member(project=project, name=person.user.username, role=role, groups=[], by="cli")
            self.may_decide[person.user.username] = role == "approver"

        @rule(id=IDS, amount=AMOUNTS)
        def ask(self, id, amount):
            request = {"id": id, "tool": "pay", "args": {"amount": amount}, "depends_on": ["/total"], "expires_in": 100}
            reply = runtime.post(f"runs/{self.run}/approvals", request)
            if reply.status_code == 200:
                self.cards[id] = reply.json()
                self.deadlines.setdefault(id, clock[0] + timedelta(seconds=100))
                self.totals.setdefault(id, self.total)
                self.yes.setdefault(id, {})

        @rule(id=IDS, person=people, edit=st.none() | AMOUNTS, rereads=st.booleans())
        def approve(self, id, person, edit, rereads):
            if id not in self.cards:
                return
            if rereads:
                self.cards[id] = runtime.read(f"runs/{self.run}/approvals/{id}")
            amount = edit or self.cards[id]["args"]["amount"]
            reply = person.decide(self.cards[id], args=edit and {"amount": edit})
            if reply.status_code == 200:
                assert clock[0] < self.deadlines[id]
                self.yes[id] = {name: said for name, said in self.yes[id].items() if said == amount}
                self.yes[id] = {name: said for name, said in self.yes[id].items() if self.may_decide[name]}
                self.yes[id][person.user.username], self.totals[id] = amount, self.total
                assert reply.json()["status"] == "pending" or len(self.yes[id]) >= reply.json()["needed"]

        @rule(id=IDS, pair=st.permutations([approver, second]))
        def lose_a_voter_halfway_to_a_quorum(self, id, pair):
            """Steps that chance alone seldom puts in a row."""
            self.set_policy(next(text for text in POLICIES if "approvers=2" in text))
            self.approve(id, pair[0], 900, True)
            self.set_role(pair[0], "viewer")
            self.approve(id, pair[1], None, True)

        @rule(id=IDS, person=people)
        def reject(self, id, person):
            if id in self.cards and person.decide(self.cards[id], "reject").status_code == 200:
                self.vetoed.add(id)

        @rule(total=st.integers(0, 1))
        def change_state(self, total):
            runtime.append(self.run, {"type": "x", "change": {"merge": {"total": total, "other": next(numbers)}}})
            for id in self.cards:
                if total != self.total and self.status(id) == "pending":
                    self.yes[id] = {}
            self.total = total

        @rule(swept=st.booleans())
        def wait_and_restart(self, swept):
            clock[0] += timedelta(seconds=60)
            fold_cache.forget()
            if swept:
                services.sweep()

        @rule(halt=st.booleans())
        def steer(self, halt):
            admin.send(f"runs/{self.run}/control", {"action": "halt" if halt else "resume"})
            self.halted = halt

        @rule(id=IDS, amount=st.none() | AMOUNTS)
        def claim(self, id, amount):
            body = {"claimant": str(next(numbers)), "args": amount and {"amount": amount}}
            reply = runtime.post(f"runs/{self.run}/approvals/{id}/claim", body)
            assert reply.status_code in (200, 404, 409)
            if reply.status_code == 200:
                runs_with = reply.json()["args"]["amount"]
                assert id not in self.executed
                assert amount in (None, runs_with)
                assert list(self.yes[id].values()).count(runs_with) >= self.wanted(runs_with)
                assert id not in self.vetoed
                assert (self.halted, self.totals[id]) == (False, self.total)
                assert clock[0] < self.deadlines[id]
                self.executed[id] = runs_with
                granted.append(id)

        @invariant()
        def a_pending_request_shows_only_votes_that_count(self):
            for shown in runtime.read("approvals", status="pending", limit=2)["approvals"]:
                assert all(self.may_decide[voter.removeprefix("user:")] for voter in shown["votes"])

        @invariant()
        def the_log_has_one_decision_and_one_claim_at_most(self):
            records = runtime.records(self.run)
            for id in self.cards:
                types = [record["type"] for record in records if record["data"].get("approval") == id]
                assert types.count("approval.approved") + types.count("approval.rejected") <= 1
                assert types.count("approval.claimed") == (id in self.executed)

    run_state_machine_as_test(World, settings=settings(max_examples=60, stateful_step_count=10))
    assert len(granted) >= 5  # Or the promises would hold only because nothing ever ran.


LIMITED = (
    '[[rule]]\nname="small"\nwhen="args.amount < 20"\naction="allow"\n'
    '[[limit]]\nname="total"\nsum="args.amount"\nmax=70\nwithin="100s"\naction="deny"\n'
)


def test_they_hold_with_questions_grants_and_limits(project, runtime, approver, monkeypatch):
    numbers, clock, seen = itertools.count(), [timezone.now()], Counter()
    monkeypatch.setattr(timezone, "now", lambda: clock[0])
    policies.save(project, LIMITED, by="cli")
    amounts, places = st.sampled_from([10, 25, 25, 30]), st.integers(0, 2)

    class World(RuleBasedStateMachine):
        """Each request is in a run of its own, so that only the totals and the grants connect them."""

        @initialize(times=st.integers(1, 2))
        def start(self, times):
            clock[0] += timedelta(days=1)
            self.open, self.questions, self.yes, self.grants, self.paid = [], {}, {}, {}, []
            self.set_role("approver")
            self.ask(25)
            self.approve(0, None, times)

        def teardown(self):
            for place in range(len(getattr(self, "open", ()))):
                self.claim(place)

        def pick(self, place):
            return self.open[-1 - place % len(self.open)]

        @rule(role=st.sampled_from(["approver", "viewer"]))
        def set_role(self, role):
            accounts.change_member(project=project, name="approver", role=role, groups=[], by="cli")
            self.may_decide = role == "approver"

        @rule(amount=amounts)
        def ask(self, amount):
            asked = runtime.ask(f"r{next(numbers)}", "a", tool="pay", args={"amount": amount}, expires_in=150)
            self.open.append(asked)
            if asked["grant"]:
                given = self.grants[asked["grant"]["id"]]
                assert (given["amount"], self.may_decide) == (amount, True)
                assert given["left"] > 0
                assert clock[0] < given["until"]
                given["left"] -= 1
                self.yes[asked["run"]] = amount
            seen.update([(asked["decided_by"] or "").partition(":")[0] + asked["status"]])

        @rule(place=places, edit=st.none() | amounts, times=st.integers(0, 2))
        def approve(self, place, edit, times):
            asked, grant = self.pick(place), {"scope": "key", "for": "100s", "times": times} if times else None
            reply = approver.decide(asked, args=edit and {"amount": edit}, grant=grant)
            if reply.status_code == 200:
                amount = self.yes[asked["run"]] = edit or asked["args"]["amount"]
                if grant:
                    until = clock[0] + timedelta(seconds=100)
                    self.grants[reply.json()["gave_grant"]["id"]] = {"amount": amount, "left": times, "until": until}

        @rule()
        def revoke(self):
            for id, given in self.grants.items():
                given["left"] *= approver.post(f"grants/{id}/revoke").status_code != 200

        @rule(place=places)
        def withdraw(self, place):
            runtime.post(f"runs/{self.pick(place)['run']}/approvals/a/cancel")

        @rule(place=places)
        def claim(self, place):
            run = self.pick(place)["run"]
            reply = runtime.post(f"runs/{run}/approvals/a/claim", {"claimant": str(next(numbers))})
            if reply.status_code == 200:
                amount = reply.json()["args"]["amount"]
                assert amount < 20 or self.yes[run] == amount
                assert run not in [each for each, _, _ in self.paid]
                self.paid.append((run, clock[0], amount))
                assert sum(each for _, at, each in self.paid if at > clock[0] - timedelta(seconds=100)) <= 70
                seen.update(["claimed"])

        @rule(decision=st.sampled_from([None, "approve", "answer"]))
        def question(self, decision):
            asked = runtime.ask(f"r{next(numbers)}", "a", question="Pay?", args={"amount": 10}, expires_in=50)
            was_taken = decision and approver.decide(asked, decision, answer="yes").status_code == 200
            assert not was_taken or decision == "answer"
            self.questions[asked["run"]] = "yes" if was_taken else None

        @rule()
        def wait_and_restart(self):
            clock[0] += timedelta(seconds=60)
            fold_cache.forget()
            services.sweep()
            for run, answer in self.questions.items():
                assert runtime.read(f"runs/{run}/approvals/a")["answer"] == answer
                assert runtime.post(f"runs/{run}/approvals/a/claim", {"claimant": "x"}).status_code == 409

    run_state_machine_as_test(World, settings=settings(max_examples=25, stateful_step_count=14))
    assert min(seen["claimed"], seen["grantapproved"], seen["policyrejected"]) >= 3, seen
