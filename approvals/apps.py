from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"

    def ready(self) -> None:
        from approvals.audit import StoredApprovals
        from approvals.desk import Desk, happened
        from approvals.models import ApprovalRow
        from approvals.notifications import outbox
        from runs.audit.hooks import Approvals
        from runs.live import background
        from runs.store import rebuild
        from runs.store.writer import Extension

        Extension.factory = Desk
        Approvals.source = StoredApprovals()
        rebuild.PROJECTIONS.append(ApprovalRow)
        rebuild.UNLOGGED.add("heard_at")
        happened.connect(outbox.on_happening)
        background.every(0.5, "approvals.notifications.outbox.dispatch")
        background.every(0.25, "approvals.services.sweep")
        background.every(4, "approvals.services.note_listeners")
