"""A Slack target's tokens and channel, which are stored encrypted as other targets' URLs are."""

from typing import NamedTuple

from approvals.models import Target
from approvals.notifications import targets
from approvals.slack import api


class Credentials(NamedTuple):
    bot_token: str
    app_token: str
    channel: str


def of(target: Target) -> Credentials:
    if (stored := targets.decrypted(target)) is None:
        raise api.Failure(targets.OTHER_SECRET)
    return Credentials(**stored)
