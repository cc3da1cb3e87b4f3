"""Block Kit's shapes and limits as Slack documents them, for the blocks that we use. Any other is refused."""

import jsonschema


def shape(type, required, **optional):
    properties = {**({"type": {"const": type}} if type else {}), **required, **optional}
    needed = [*["type"] * bool(type), *required]
    return {"type": "object", "properties": properties, "required": needed, "additionalProperties": False}


def string(most=None, least=1):
    return {"type": "string", "minLength": least, **({"maxLength": most} if most else {})}


def some(*shapes, most=10**6):
    return {"type": "array", "items": {"anyOf": list(shapes)}, "minItems": 1, "maxItems": most}


FLAG, ID = {"type": "boolean"}, string(255)


def plain(most):
    return shape("plain_text", {"text": string(most)}, emoji=FLAG)


OPTION = shape(None, {"text": plain(75), "value": string(150)})
INLINE = some(
    shape("text", {"text": string()}, style=shape(None, {}, bold=FLAG)),
    shape("link", {"url": {"type": "string", "pattern": "^https?://"}}, text=string()),
)
PARTS = some(*(shape(type, {"elements": INLINE}) for type in ("rich_text_section", "rich_text_preformatted")))
RICH_TEXT = shape("rich_text", {"elements": PARTS}, block_id=ID)
BUTTON = shape("button", {"text": plain(75)}, action_id=ID, value=string(2000), style={"enum": ["primary", "danger"]})
ACTIONS = shape("actions", {"elements": some(BUTTON, most=25)}, block_id=ID)
ELEMENTS = [
    shape("plain_text_input", {}, action_id=ID, multiline=FLAG, initial_value=string(3000)),
    shape("radio_buttons", {"options": some(OPTION, most=10)}, action_id=ID, initial_option=OPTION),
    shape("checkboxes", {"options": some(OPTION, most=10)}, action_id=ID, initial_options=some(OPTION)),
    shape("static_select", {"options": some(OPTION, most=100)}, action_id=ID, initial_option=OPTION),
    shape("multi_static_select", {"options": some(OPTION, most=100)}, action_id=ID, initial_options=some(OPTION)),
]
INPUT = shape(
    "input", {"label": plain(2000), "element": {"anyOf": ELEMENTS}}, block_id=ID, hint=plain(2000), optional=FLAG
)
MESSAGE = some(RICH_TEXT, ACTIONS, most=50)
MODAL = shape(
    "modal",
    {"title": plain(24), "submit": plain(24), "blocks": some(RICH_TEXT, INPUT, most=100)},
    close=plain(24),
    private_metadata=string(3000, 0),
)


def mistakes(schema, value):
    found = [error.message[:300] for error in jsonschema.Draft202012Validator(schema).iter_errors(value)]
    blocks = [] if found else value["blocks"] if schema is MODAL else value
    ids = [block["block_id"] for block in blocks if "block_id" in block]
    for element in (block.get("element", {}) for block in blocks):
        initial = [*element.get("initial_options", []), element.get("initial_option")]
        found += ["an initial option is not an option" for each in initial if each and each not in element["options"]]
    return found + ["a block_id is repeated"] * (len(ids) != len(set(ids)))


def words(blocks):
    """What a person reads, with each link's address."""
    if isinstance(blocks, str):
        return blocks
    if isinstance(blocks, dict):
        shown = ("blocks", "elements", "label", "element", "options", "text", "url", "hint")
        blocks = [blocks[key] for key in shown if key in blocks]
    return "\n".join(map(words, blocks))
