"""Blame and Pin against a plain model, in which every value carries the list of its own writes."""

import copy
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.core.timeline.filters import TimelineFilters
from runs.models import Run
from runs.selectors import blame, timeline
from runs.store import states
from tests.support.logs import patch

runs = itertools.count()
LISTS = ("cart", "saved")


class Tagged:
    def __init__(self, seq, value):
        self.value, self.writes = value, [(seq, None, value)]

    def set(self, seq, value):
        """A record writes a value once, however many of its operations do."""
        before = self.writes.pop(0)[1] if self.writes[0][0] == seq else self.value
        self.value, self.writes = value, [(seq, before, value), *self.writes]


class Model:
    """Two lists of items. Each item has an id, a price, a quantity that others share, and a list of notes."""

    def __init__(self, data):
        self.data, self.numbers = data, itertools.count(100)
        self.events, self.pasts = [], [None]
        self.lists = {name: [self.new_item(), self.new_item(), self.new_item()] for name in LISTS}
        self.record({"change": {"snapshot": plain(self.lists)}})

    @property
    def seq(self):
        return len(self.events) + 1

    def pick(self, choices):
        return self.data.draw(st.sampled_from(choices))

    def new_item(self):
        tagged = {"price": Tagged(self.seq, next(self.numbers)), "qty": Tagged(self.seq, 1)}
        return {"id": next(self.numbers), **tagged, "notes": [self.new_note()]}

    def new_note(self):
        return Tagged(self.seq, f"note {next(self.numbers)}")

    def record(self, event):
        """A record that leaves the state equal has done nothing."""
        if self.events and plain(self.lists) == plain(self.pasts[-1]):
            self.lists = copy.deepcopy(self.pasts[-1])
        self.events.append({"type": "state.changed", **event})
        self.pasts.append(copy.deepcopy(self.lists))

    def operate(self, kinds):
        """Change the model, and return the operation of a patch that does the same."""
        name = self.pick(LISTS)
        items, kind = self.lists[name], self.pick(kinds)
        if kind == "insert" or not items:
            items.insert(to := self.pick(range(len(items) + 1)), self.new_item())
            return "add", f"/{name}/{'-' if to == len(items) - 1 and self.pick([0, 1]) else to}", plain(items[to])
        at = self.pick(range(len(items)))
        item, path = items[at], f"/{name}/{at}"
        if kind == "price":
            item["price"].set(self.seq, next(self.numbers))
            return "replace", f"{path}/price", item["price"].value
        if kind == "note":
            item["notes"].insert(to := self.pick(range(len(item["notes"]) + 1)), self.new_note())
            return "add", f"{path}/notes/{to}", item["notes"][to].value
        del items[at]
        if kind == "remove":
            return "remove", path
        other = self.pick(LISTS) if kind == "move" else name
        self.lists[other].insert(to := self.pick(range(len(self.lists[other]) + 1)), item)
        return "move", f"/{other}/{to}", path

    def step(self):
        form = self.pick(["patch", "patch", "snapshot", "merge", "copy", "undo"])
        if form == "patch":
            kinds = ["insert", "remove", "reorder", "move", "price", "note"]
            self.record(patch(*(self.operate(kinds) for _ in range(self.pick([1, 1, 2, 3])))))
        elif form == "copy":
            self.copy_a_note()
        elif form == "undo":
            self.operate(["remove"])
            self.record({"change": {"snapshot": plain(self.lists)}})
            self.revert()
        else:
            # With both in one whole state, the diff may take the new item for the removed one, rewritten.
            kinds = [self.pick(["insert", "remove"]), "reorder", "price", "note"]
            for _ in range(min(self.pick([1, 2, 3]), *(len(items) or 1 for items in self.lists.values()))):
                self.operate(kinds)
            self.record({"change": {form: plain(self.lists)}})

    def copy_a_note(self):
        items = [(f"/{name}/{at}", item) for name in LISTS for at, item in enumerate(self.lists[name])]
        if items:
            (source, original), (target, item) = self.pick(items), self.pick(items)
            note = copy.deepcopy(original["notes"][0])
            if note.value not in plain(item["notes"]):  # In a whole state, two equal notes cannot be told apart.
                note.writes.insert(0, (self.seq, None, note.value))
                item["notes"].insert(0, note)
                self.record(patch(("copy", f"{target}/notes/0", f"{source}/notes/0")))

    def revert(self):
        """Undo the last record. An item that comes back is written by the revert, and before that as it had been."""
        present = {item["id"] for items in self.lists.values() for item in items}
        self.lists = copy.deepcopy(self.pasts[-2])
        for item in itertools.chain(*self.lists.values()):
            for _, tagged in leaves(item) if item["id"] not in present else ():
                tagged.writes.insert(0, (self.seq, None, tagged.value))
        self.record({"change": {"revert_to": self.seq - 2}})


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else getattr(value, "value", value)


def leaves(value, path=""):
    if isinstance(value, Tagged):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}/{key}")


@settings(max_examples=40)
@given(st.data())
@pytest.mark.once
def test_blame_and_pin_equal_a_model_that_tags_every_value(runtime, monkeypatch, data):
    monkeypatch.setattr(states, "LEAST_CREDIT", data.draw(st.sampled_from([0, 32_768])))
    monkeypatch.setattr(blame, "_MOST_HELD", 2)
    monkeypatch.setattr(blame, "_MOST_QUERIES", data.draw(st.sampled_from([1, 4])))
    model, slug = Model(data), f"r{next(runs)}"
    for _ in range(data.draw(st.integers(3, 12))):
        model.step()
    runtime.append(slug, *model.events)
    run = Run.objects.get(slug=slug)

    def pinned(path, at):
        return [entry.seq for entry in timeline.window(run, TimelineFilters(pin=path, pin_at=at), None).entries]

    for path, tagged in leaves(model.lists, "/state"):
        found = blame.writes(run, path, run.last_seq, 100)
        writes = [each.as_json() for each in found if not each.is_move]
        assert [(each["seq"], each["before"], each["after"]) for each in writes] == tagged.writes, path
        seqs = sorted(each.entry.seq for each in found)
        assert pinned(path, run.last_seq) == seqs, path
        # Pinned where it was made, it is followed forwards to the same steps.
        if [before for _, before, _ in tagged.writes].count(None) == 1:
            assert pinned(found[-1].path, found[-1].entry.seq) == seqs, path
