"""What the bar at the top of every page shows."""

from functools import partial
from typing import Any, NamedTuple

from django.http import HttpRequest
from django.urls import get_script_prefix
from django.utils.functional import SimpleLazyObject

from accounts.access import projects_of
from approvals.inbox import pending_count
from runs.store.refold import count_out_of_date

# The folder under /p/PROJECT/, its title, and the key that follows `g`.
SECTIONS = (
    ("runs", "Runs", "r"),
    ("approvals", "Approvals", "a"),
    ("failures", "Failures", "f"),
    ("audit", "Audit", "u"),
    ("overview", "Overview", "o"),
    ("settings", "Settings", "s"),
)
# The folders under /p/PROJECT/settings/, and the role that each takes.
SETTINGS = (
    ("keys", "Keys", "viewer"),
    ("members", "Members", "admin"),
    ("policy", "Policy", "admin"),
    ("reducers", "Reducers", "admin"),
    ("prices", "Prices", "admin"),
    ("notifications", "Notifications", "admin"),
    ("slack", "Slack", "viewer"),
    ("data", "Secrets and retention", "admin"),
    ("projects", "Projects", "admin"),
)


class Section(NamedTuple):
    name: str
    title: str
    key: str
    url: str
    is_current: bool


def context(request: HttpRequest) -> dict[str, Any]:
    """The template context of every page. Nothing in it makes a query until a template uses it."""
    who = getattr(request, "who", None)
    if who is None:
        return {}
    home = f"{get_script_prefix()}p/{who.project.name}/"

    def section(folder: str, title: str, key: str = "") -> Section:
        return Section(folder, title, key, f"{home}{folder}/", request.path.startswith(f"{home}{folder}/"))

    return {
        "who": who,
        "project": who.project,
        "projects": SimpleLazyObject(partial(projects_of, who.user)),
        "pending": SimpleLazyObject(partial(pending_count, who.project)),
        "catching_up": SimpleLazyObject(partial(count_out_of_date, who.project)),
        "socket_path": f"{get_script_prefix()}ws/p/{who.project.name}/",
        "sections": [section(*entry) for entry in SECTIONS],
        "settings_tabs": [section(f"settings/{name}", title) for name, title, role in SETTINGS if who.has(role)],
    }
