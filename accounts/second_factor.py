"""Stores the seeds of authenticator apps and of recovery codes encrypted with the server's secret."""

from typing import Any

from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.models import Authenticator
from cryptography.fernet import InvalidToken
from django.core.exceptions import PermissionDenied
from django.db import transaction

from accounts import secret

_SALT = "foldline.second_factor"
_PREFIX = "encrypted:"  # A plain seed is base 32 or hex, and so has no colon.
_SEED_FIELDS = ("secret", "seed")  # allauth's keys in `Authenticator.data`, for an app and for recovery codes.


class Adapter(DefaultMFAAdapter):  # type: ignore[misc]
    def encrypt(self, text: str) -> str:
        return _encrypt(text)

    def decrypt(self, encrypted_text: str) -> str:
        if not encrypted_text.startswith(_PREFIX):
            return encrypted_text  # From an earlier version, until `encrypt_stored` has run.
        try:
            return secret.cipher(_SALT).decrypt(encrypted_text.removeprefix(_PREFIX)).decode()
        except InvalidToken:
            raise PermissionDenied(
                "The server's secret has changed since two-factor authentication was set up, so no code can be "
                "checked. Whoever runs this server can put the old secret back, or run: "
                "foldline user reset NAME --two-factor"
            ) from None


def _encrypt(seed: str) -> str:
    return _PREFIX + secret.cipher(_SALT).encrypt(seed.encode()).decode()


def _plain_seeds(data: dict[str, Any]) -> dict[str, str]:
    return {name: data[name] for name in _SEED_FIELDS if name in data and not data[name].startswith(_PREFIX)}


def encrypt_stored() -> None:
    """Encrypt the seeds that an earlier version stored.

    This is no migration, since a command migrates with whatever secret it has, and a wrong one would lose every seed.
    """
    if secret.differs():
        return
    for pk in [pk for pk, data in Authenticator.objects.values_list("pk", "data") if _plain_seeds(data)]:
        with transaction.atomic():
            for row in Authenticator.objects.select_for_update().filter(pk=pk):
                row.data |= {name: _encrypt(seed) for name, seed in _plain_seeds(row.data).items()}
                row.save(update_fields=["data"])
