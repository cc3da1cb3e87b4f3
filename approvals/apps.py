from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"

    def ready(self) -> None:
        """Register with `runs`, which cannot import this app."""
        from approvals.audit import StoredApprovals
        from approvals.log_hooks import ApprovalHooks, approval_changed, row_changed
        from approvals.models import Target
        from approvals.notifications import outbox
        from approvals.projection import Approvals
        from approvals.slack import marks
        from runs.audit.hooks import ApprovalSource
        from runs.store.projections.registry import PROJECTIONS
        from runs.store.writer import HOOKS

        PROJECTIONS.append(Approvals)
        HOOKS.append(ApprovalHooks)
        ApprovalSource.installed = StoredApprovals()
        approval_changed.connect(outbox.on_approval_changed)
        outbox.OTHER_QUEUES[Target.Kind.SLACK] = marks.on_told
        row_changed.connect(marks.on_row_changed)
