"""The key that signs seals. It is never in the database, so whoever can write there cannot sign."""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.conf import settings
from django.utils.crypto import salted_hmac

from runs.core.problems import Problem
from runs.evidence import seals


def signing_key() -> Ed25519PrivateKey:
    if not settings.FOLDLINE_SIGNING_KEY:
        return Ed25519PrivateKey.from_private_bytes(salted_hmac("foldline.seals", "", algorithm="sha256").digest())
    if key := seals.load_private_key(Path(settings.FOLDLINE_SIGNING_KEY).expanduser()):
        return key
    detail = (
        "FOLDLINE_SIGNING_KEY must name a readable PEM file with an Ed25519 private key and no passphrase. "
        "Make one with: openssl genpkey -algorithm ed25519 -out FILE"
    )
    raise Problem("bad_signing_key", detail, status=503)


def public_pem() -> str:
    return seals.pem_of(signing_key().public_key())
