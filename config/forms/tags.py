"""Replaces Django's `{% csrf_token %}`, so that every form that posts, allauth's too, also has a one-time token."""

import re
import secrets

from django import template
from django.template.defaulttags import CsrfTokenNode
from django.utils.html import format_html

FIELD = "once"
_VALUE = re.compile(rb'(?<=<input type="hidden" name="once" value=")[0-9a-f]+')
_FIELDS = re.compile(r'<input type="hidden" name="csrfmiddlewaretoken" value="\w+"><input [^>]+>')

register = template.Library()


@register.simple_tag(takes_context=True)
def csrf_token(context: template.Context) -> str:
    field = '{}<input type="hidden" name="{}" value="{}">'
    return format_html(field, CsrfTokenNode().render(context), FIELD, secrets.token_hex(16))


def with_new_tokens(page: bytes) -> bytes:
    """For a page that is shown again, whose forms may have been sent since it was rendered."""
    return _VALUE.sub(lambda _: secrets.token_hex(16).encode(), page)


def with_tokens_for(html: str, token: str) -> str:
    """For HTML that was rendered once for many browsers. Each has its own CSRF token."""
    fields = template.Context({"csrf_token": token})
    return _FIELDS.sub(lambda _: csrf_token(fields), html)
