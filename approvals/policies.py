"""A project's policy: the one in force, and replacing it."""

import hashlib
from functools import lru_cache

from accounts.models import Project, Role
from approvals import reservations, store
from approvals.core import policy_file
from approvals.core.policy import Policy
from approvals.models import PolicyVersion
from runs import log, project_log
from runs.models import PROJECT_LOG

_parse = lru_cache(maxsize=64)(policy_file.parse)


def latest(project: Project) -> PolicyVersion | None:
    return PolicyVersion.objects.filter(project=project).order_by("-version").first()


def in_force(project: Project) -> Policy:
    stored = store.latest_policy(project)
    return _parse(*stored) if stored else Policy()


def warnings_for(project: Project, policy: Policy) -> list[str]:
    """Rules whose quorum the project's people cannot meet."""
    deciders = project.memberships.filter(user__is_active=True).exclude(role=Role.VIEWER)
    groups = list(deciders.values_list("groups", flat=True))
    warnings = []
    for terms in (rule.terms for rule in policy.rules if rule.terms.action == "review"):
        able = sum(1 for names in groups if terms.group is None or terms.group in names)
        if able < terms.approvers:
            among = f" in the group {terms.group}" if terms.group else ""
            needs = f"{terms.approvers} approver{'s' * (terms.approvers > 1)}{among}"
            warnings.append(f"The rule {terms.rule!r} needs {needs}, and the project has {able}.")
        if terms.escalate_to and not any(terms.escalate_to in names for names in groups):
            warnings.append(
                f"The rule {terms.rule!r} escalates to the group {terms.escalate_to}, which has no approver."
            )
    return warnings


def save(project: Project, text: str, *, by: str) -> PolicyVersion:
    """Put a policy in force. A broken one raises BadPolicy and replaces nothing."""
    policy = policy_file.check(text)
    with log.writing(project, by) as transaction:
        writer = transaction.open(PROJECT_LOG)  # Its lock also keeps two saves from taking one version.
        stored = latest(project)
        if stored and stored.text == text:
            return stored
        reservations.recount(project, policy.limits, in_force(project).limits, transaction.now)
        version = stored.version + 1 if stored else 1
        data = {"version": version, "sha256": hashlib.sha256(text.encode()).hexdigest(), "text": text}
        writer.add(project_log.event("policy.saved", data))
        return PolicyVersion.objects.create(project=project, version=version, text=text, by=by)
