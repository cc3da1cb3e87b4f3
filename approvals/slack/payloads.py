"""The fields that we read of what Slack sends."""

from typing import Annotated, Any

import msgspec

Id = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9.]{1,32}\Z")]


class Named(msgspec.Struct):
    id: Id


class Container(msgspec.Struct):
    channel_id: Id
    message_ts: Id


class Action(msgspec.Struct):
    action_id: str
    value: str = ""


class Interaction(msgspec.Struct):
    api_app_id: Id
    team: Named
    user: Named


class Click(Interaction):
    container: Container
    actions: Annotated[list[Action], msgspec.Meta(min_length=1)]
    trigger_id: str


class State(msgspec.Struct):
    values: dict[str, dict[str, dict[str, Any]]]


class View(msgspec.Struct):
    private_metadata: str
    state: State


class Submission(Interaction):
    view: View


class Command(msgspec.Struct):
    team_id: Id
    user_id: Id
    command: str
    user_name: str = ""
    text: str = ""
