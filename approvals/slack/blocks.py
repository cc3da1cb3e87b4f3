"""The parts of Block Kit that we use. Nothing here is `mrkdwn`, so no text can format, mention or link."""

import html
from collections.abc import Mapping

from runs.core.json.values import JsonObject
from runs.display import text

_LOOK_ALIKES = str.maketrans("<>&", "‹›＆")


class TooLong(Exception):
    """It cannot be shown whole within Slack's limits."""


def visible(words: str, mask_lengths: Mapping[str, int] | None = None) -> str:
    """Text with the card's markers for masks and invisible characters, and with URLs that no client makes links of."""
    marked = html.unescape(text.visible(words, text.RenderBudget(mask_lengths or {}, markers=0)))
    return marked.replace("://", "∶//").replace("www.", "www․")


def one_line(words: str, mask_lengths: Mapping[str, int] | None = None) -> str:
    return visible(words, mask_lengths).replace("\n", "↵")


def width(words: str) -> int:
    """Slack does not say how it counts characters, so this is the larger count, that of UTF-16."""
    return len(words.encode("utf-16-le")) // 2


def plain(words: str, most: int = 3000) -> JsonObject:
    """A text object, for where Slack takes no rich text. It gives <, > and & a meaning in those."""
    if width(words) > most:
        raise TooLong
    return {"type": "plain_text", "text": words.translate(_LOOK_ALIKES), "emoji": False}


def line(words: str, *, is_bold: bool = False) -> JsonObject:
    element: JsonObject = {"type": "text", "text": words}
    return {"type": "rich_text_section", "elements": [element | {"style": {"bold": True}} if is_bold else element]}


def code(words: str) -> JsonObject:
    return {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": words or " "}]}


def link(url: str, label: str) -> JsonObject:
    return {"type": "rich_text_section", "elements": [{"type": "link", "url": url, "text": label}]}


def rich_text(*parts: JsonObject) -> JsonObject:
    """A block of lines, code and links. Slack shows its text as it is, so `a > b` needs no look-alike."""
    return {"type": "rich_text", "elements": list(parts)}


def button(label: str, action: str, value: str, style: str) -> JsonObject:
    return {"type": "button", "text": plain(label, 75), "action_id": action, "value": value, "style": style}


def notice(words: str, *links: JsonObject) -> JsonObject:
    """A message of a sentence or two."""
    shown = visible(words[:2000])
    return {"text": shown.translate(_LOOK_ALIKES), "blocks": [rich_text(line(shown), *links)]}
