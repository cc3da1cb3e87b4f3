"""Keys that derive from the server's secret, and a check that it is the one which the database's servers use."""

import base64

from cryptography.fernet import Fernet
from django.utils.crypto import salted_hmac

from accounts.models import SecretCheck

DIFFERS = (
    "This secret is not the one that the database has been served with, so sessions, masks and seals would not match. "
    "Set FOLDLINE_SECRET to the same value everywhere. If it was never set, that value is in the file 'secret' in the "
    "first server's data folder. To change it on purpose, stop all servers and run: foldline serve --new-secret"
)


def digest(salt: str, value: str = "") -> bytes:
    return salted_hmac(salt, value, algorithm="sha256").digest()


def cipher(salt: str, value: str = "") -> Fernet:
    return Fernet(base64.urlsafe_b64encode(digest(salt, value)))


def _fingerprint() -> str:
    return digest("foldline.fingerprint").hex()


def differs() -> bool:
    return SecretCheck.objects.exclude(fingerprint=_fingerprint()).exists()


def register(*, replace: bool) -> None:
    """Store the secret's fingerprint, unless an earlier server has and `replace` is false."""
    record = SecretCheck.objects.update_or_create if replace else SecretCheck.objects.get_or_create
    record(pk=1, defaults={"fingerprint": _fingerprint()})
