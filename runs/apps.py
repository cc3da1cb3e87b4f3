from django.apps import AppConfig


class RunsConfig(AppConfig):
    name = "runs"

    def ready(self) -> None:
        from accounts.services import changed
        from runs import trail
        from runs.live import background

        changed.connect(trail.on_change)
        background.every(600, "runs.audit.retention.sweep")
