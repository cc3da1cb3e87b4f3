from django.apps import AppConfig


class RunsConfig(AppConfig):
    name = "runs"

    def ready(self) -> None:
        from accounts.services import changed
        from runs import trail

        changed.connect(trail.on_change)
