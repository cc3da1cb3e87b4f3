"""Tells commands where the server is, so that the links which they print lead to it."""

from django.conf import settings

from accounts.models import ServerAddress

_DEFAULT = "http://127.0.0.1:8000"


def remember(url: str) -> None:
    if not ServerAddress.objects.filter(url=url).exists():
        ServerAddress.objects.update_or_create(pk=1, defaults={"url": url})


def for_links() -> str:
    return settings.FOLDLINE_URL or ServerAddress.objects.values_list("url", flat=True).first() or _DEFAULT
