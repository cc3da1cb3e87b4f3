from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "accounts"

    def ready(self) -> None:
        from allauth.mfa import signals

        from accounts import upkeep

        signals.authenticator_added.connect(upkeep.on_factor_added)
        signals.authenticator_removed.connect(upkeep.on_factor_removed)
