"""Every route, and who it lets in. A new route or method needs a line here."""

RUNTIME, VIEWER, APPROVER, ADMIN = "runtime", "viewer", "approver", "admin"
OUTSIDER = "outsider"  # An admin of another project.
STRANGER = "stranger"

ADMINS = {ADMIN}
DECIDERS = {APPROVER, ADMIN}
MEMBERS = {VIEWER, *DECIDERS}
WRITERS = {RUNTIME, *DECIDERS}
READERS = {RUNTIME, *MEMBERS}
SIGNED_IN = {OUTSIDER, *MEMBERS}
ANYONE = {STRANGER, OUTSIDER, *READERS}


def own(callers):
    """The route names no project or run, so another project's key is let in, to its own project."""
    return callers | {OUTSIDER}


# Called with keys.
API = {
    "GET /healthz": ANYONE,
    "GET /api/v1/openapi.json": ANYONE,
    "GET /metrics": own(READERS),
    "GET /api/v1/runs": own(READERS),
    "GET /api/v1/search": own(READERS),
    "GET /api/v1/failures": own(READERS),
    "GET /api/v1/stats": own(READERS),
    "GET /api/v1/stats.csv": own(READERS),
    "GET /api/v1/stats/compare": own(READERS),
    "GET /api/v1/approvals": own(READERS),
    "GET /api/v1/grants": own(READERS),
    "POST /api/v1/grants/<grant>/revoke": DECIDERS,
    "GET /api/v1/audit.csv": own(READERS),
    "GET /api/v1/log.jsonl": own(MEMBERS),
    "GET /api/v1/evidence.zip": own(MEMBERS),
    "GET /api/v1/public-key.pem": own(READERS),
    "POST /api/v1/imports": own(WRITERS),
    "POST /v1/traces": own(WRITERS),
    "POST /v1/logs": own(WRITERS),
    "GET /api/v1/runs/<run>": READERS,
    "GET /api/v1/runs/<run>/events": READERS,
    "POST /api/v1/runs/<run>/events": own(WRITERS),
    "GET /api/v1/runs/<run>/state": READERS,
    "GET /api/v1/runs/<run>/diff": READERS,
    "GET /api/v1/runs/<run>/blame": READERS,
    "GET /api/v1/runs/<run>/findings": READERS,
    "GET /api/v1/runs/<run>/prompt": READERS,
    "GET /api/v1/runs/<run>/audit.csv": READERS,
    "GET /api/v1/runs/<run>/log.jsonl": READERS,
    "GET /api/v1/runs/<run>/evidence.zip": READERS,
    "GET /api/v1/runs/<run>/transcript.md": READERS,
    "GET /api/v1/runs/<run>/run.html": READERS,
    "POST /api/v1/runs/<run>/fork": WRITERS,
    "POST /api/v1/runs/<run>/wake": WRITERS,
    "POST /api/v1/runs/<run>/control": DECIDERS,
    "POST /api/v1/runs/<run>/approvals": own(WRITERS),
    "GET /api/v1/runs/<run>/approvals/<approval>": READERS,
    "POST /api/v1/runs/<run>/approvals/<approval>/decision": DECIDERS,
    "POST /api/v1/runs/<run>/approvals/<approval>/claim": {RUNTIME},
    "POST /api/v1/runs/<run>/approvals/<approval>/cancel": {RUNTIME},
    "GET /api/v1/": set(),
}

# Called with sessions, and by the runtime with its key.
PAGES = {
    "GET /": SIGNED_IN,
    "GET POST /accounts/login/": ANYONE,
    "GET POST /accounts/logout/": ANYONE,
    "GET /accounts/inactive/": ANYONE,
    "GET POST /accounts/link/<token>/": ANYONE,
    "GET POST /accounts/reauthenticate/": SIGNED_IN,
    "GET POST /accounts/password/change/": SIGNED_IN,
    "GET POST /accounts/password/set/": set(),
    "GET /accounts/2fa/": SIGNED_IN,
    "GET POST /accounts/2fa/authenticate/": SIGNED_IN,
    "GET POST /accounts/2fa/reauthenticate/": SIGNED_IN,
    "GET POST /accounts/2fa/totp/activate/": SIGNED_IN,
    "GET POST /accounts/2fa/totp/deactivate/": SIGNED_IN,
    "GET /accounts/2fa/recovery-codes/": SIGNED_IN,
    "GET POST /accounts/2fa/recovery-codes/generate/": SIGNED_IN,
    "GET /accounts/2fa/recovery-codes/download/": SIGNED_IN,
    "GET /p/<project>/pending/": MEMBERS,
    "GET POST /p/<project>/import/": DECIDERS,
    "GET /p/<project>/runs/": MEMBERS,
    "GET /p/<project>/failures/": MEMBERS,
    "GET /p/<project>/failures/<group>/": MEMBERS,
    "GET /p/<project>/compare/": MEMBERS,
    "GET /p/<project>/overview/": MEMBERS,
    "GET /p/<project>/overview/compare/": MEMBERS,
    "GET /p/<project>/overview/stats.csv": MEMBERS,
    "GET /p/<project>/runs/<run>/": MEMBERS,
    "GET /p/<project>/runs/<run>/branch/": MEMBERS,
    "GET /p/<project>/runs/<run>/value/": MEMBERS,
    "GET /p/<project>/runs/<run>/prompt/": MEMBERS,
    "GET /p/<project>/runs/<run>/controls/": MEMBERS,
    "GET /p/<project>/runs/<run>/<file>": MEMBERS,
    "POST /p/<project>/runs/<run>/fork/": DECIDERS,
    "POST /p/<project>/runs/<run>/steer/": DECIDERS,
    "GET /p/<project>/approvals/": MEMBERS,
    "GET /p/<project>/approvals/updates/": MEMBERS,
    "GET /p/<project>/approvals/alerts/": MEMBERS,
    "POST /p/<project>/approvals/answers/": DECIDERS,
    "GET /p/<project>/approvals/<run>/<id>/": MEMBERS,
    "GET /p/<project>/approvals/<run>/<id>/full/": MEMBERS,
    "POST /p/<project>/approvals/<run>/<id>/answer/": DECIDERS,
    "POST /p/<project>/approvals/<run>/<id>/expected/": DECIDERS,
    "GET /p/<project>/approvals/grants/": MEMBERS,
    "POST /p/<project>/grants/<grant>/revoke/": DECIDERS,
    "GET /p/<project>/approvals/stand-ins/": MEMBERS,
    "POST /p/<project>/stand-ins/new/": DECIDERS,
    "POST /p/<project>/stand-ins/<id>/end/": DECIDERS,
    "GET /p/<project>/audit/": MEMBERS,
    "GET /p/<project>/audit/<file>": MEMBERS,
    "GET /p/<project>/audit/public-key.pem": MEMBERS,
    "GET /p/<project>/settings/": MEMBERS,
    "GET POST /p/<project>/settings/keys/": MEMBERS,
    "POST /p/<project>/settings/keys/<name>/revoke/": ADMINS,  # Of a key that is not their own.
    "GET POST /p/<project>/settings/members/": ADMINS,
    "POST /p/<project>/settings/members/<name>/": ADMINS,
    "POST /p/<project>/settings/members/<name>/remove/": ADMINS,
    "POST /p/<project>/settings/members/<name>/link/": ADMINS,
    "GET POST /p/<project>/settings/projects/": ADMINS,
    "GET POST /p/<project>/settings/data/": ADMINS,
    "GET POST /p/<project>/settings/prices/": ADMINS,
    "GET POST /p/<project>/settings/reducers/": ADMINS,
    "GET POST /p/<project>/settings/policy/": ADMINS,
    "GET /p/<project>/settings/policy/decisions/": ADMINS,
    "GET /p/<project>/settings/policy/<version>/": ADMINS,
    "GET POST /p/<project>/settings/notifications/": ADMINS,
    "POST /p/<project>/settings/notifications/callbacks/": ADMINS,
    "POST /p/<project>/settings/notifications/<id>/": ADMINS,
    "GET POST /p/<project>/settings/slack/": MEMBERS,
    "POST /p/<project>/settings/slack/channels/": ADMINS,
    "POST /p/<project>/settings/slack/channels/<id>/": ADMINS,
}

# Called with both a session and a key.
SOCKETS = {
    "/ws/v1/runs/<run>": own(READERS),
    "/ws/p/<project>/": MEMBERS,
    "/ws/p/<project>/approvals/": MEMBERS,
    "/": set(),
}
