"""The table of event types. Parsing, masking, the fold and the timeline all read it."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

# The prefix that an approval.* or console.* type gets in an import or a fork, where it decides nothing.
REPORTED = "reported."
REWOUND = "conversation.rewound"


@dataclass(frozen=True)
class EventType:
    name: str
    # Who may write it. A "reader" type comes from log files and is stored like any unknown type, but has a label.
    sender: Literal["runtime", "server", "reader"] = "runtime"
    aliases: tuple[str, ...] = ()
    # The operation that it starts or ends. A start and its end share one timeline row.
    opens: Literal["tool", "model", "step"] | None = None
    closes: Literal["tool", "model", "step"] | None = None
    # The keys of `data` for the row's title, of which the first with a value is used, and the key for its name.
    title_keys: tuple[str, ...] = ("reason", "message", "summary", "name", "title", "text", "content", "label", "tool")
    name_key: str = "tool"
    label: str = ""  # The row's heading. By default it is made from the type's name.
    kind: str = "other"  # The row's icon and colour: a `data-kind` in static/css/timeline.css.
    filter: str = ""  # The choice in the timeline's type menu that shows it.


_tool = partial(EventType, kind="tool", filter="tool")
_model = partial(EventType, kind="model", filter="model")
_step = partial(EventType, kind="step", filter="step", title_keys=("name",))
_approval = partial(EventType, kind="approval", filter="approval", sender="server")
_console = partial(EventType, kind="console", filter="run", sender="server")
_run = partial(EventType, kind="run", filter="run")

_TABLE = (
    _tool("tool.called", aliases=("tool.call",), opens="tool"),
    _tool("tool.result", closes="tool"),
    _model("model.requested", aliases=("model.request",), opens="model", title_keys=("model",)),
    _model(
        "model.responded",
        aliases=("model.response",),
        closes="model",
        title_keys=("content", "model"),
        name_key="model",
    ),
    EventType("message", aliases=("human.input",), name_key="role", kind="message", filter="message"),
    EventType(REWOUND, label="Rewound", kind="rewind", filter="message"),
    _step("step.started", opens="step"),
    _step("step.finished", closes="step", name_key="name"),
    _approval(
        "approval.requested", sender="runtime", title_keys=("summary", "tool", "question"), label="Approval asked"
    ),
    _approval("approval.cancelled", sender="runtime"),
    _approval("approval.voted", label="Vote"),
    _approval("approval.approved", label="Approved"),
    _approval("approval.rejected", label="Rejected"),
    _approval("approval.answered", label="Answered"),
    _approval("approval.expired"),
    _approval("approval.stale"),
    _approval("approval.claimed"),
    _approval("approval.claim_refused", label="Claim refused"),
    _approval("approval.escalated"),
    EventType("checkpoint", title_keys=("label",), kind="checkpoint", filter="checkpoint"),
    EventType("evaluation", kind="evaluation", filter="evaluation"),
    EventType("error", kind="error"),
    EventType("state.changed", title_keys=("label",), label="State", kind="state"),
    _run("run.started", title_keys=("name",)),
    _run("run.completed", title_keys=("result",), kind="end"),
    _run("run.failed", title_keys=("error",), kind="error"),
    _run("run.interrupted", kind="approval", filter="approval"),
    _console("console.paused"),
    _console("console.resumed"),
    _console("console.halted"),
    _console("console.noted", label="Note"),
    _console("console.forked"),
    EventType("reasoning", sender="reader", label="Reasoning"),
    EventType("signal", sender="reader", label="Signal"),
    EventType("trace.source", sender="reader", label="Service"),
    EventType("trace.linked", sender="reader", label="Linked trace"),
)
# A type that is not in the table, but starts like one of these, is drawn and filtered with its family.
FAMILIES = (_approval("approval."), _console("console."), _run("run."))

TYPES = {each.name: each for each in _TABLE}
RUNTIME_TYPES = tuple(each.name for each in _TABLE if each.sender == "runtime")
SERVER_TYPES = tuple(each.name for each in _TABLE if each.sender == "server")
OPENERS = {each.name: each.opens for each in _TABLE if each.opens}
CLOSERS = {each.name: each.closes for each in _TABLE if each.closes}
FILTERS = tuple(dict.fromkeys(each.filter for each in _TABLE if each.filter))
_UNKNOWN = EventType("")


def type_of(name: str) -> EventType:
    """The entry for a stored type, reported or not. An unknown type gets its family's entry, or the defaults."""
    name = name.removeprefix(REPORTED)
    return TYPES.get(name) or next((each for each in FAMILIES if name.startswith(each.name)), _UNKNOWN)
