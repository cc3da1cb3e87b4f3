"""Short ways to write events."""


def call(id, tool="refund", args=None, **fields):
    return {"type": "tool.called", "correlation_id": id, "tool": tool, "args": args or {}, **fields}


def result(id, value="done", **fields):
    return {"type": "tool.result", "correlation_id": id, "ok": "error" not in fields, "result": value, **fields}


def say(content, role="user", **fields):
    return {"type": "message", "role": role, "content": content, **fields}


def write(values, **fields):
    return {"type": "state.changed", "change": {"merge": values}, **fields}


def patch(*operations, **fields):
    """Each operation is its name, its path, and then its value or where it takes one from."""
    spelled = [
        {"op": name, "path": path, **{"from" if name in ("move", "copy") else "value": each for each in operand}}
        for name, path, *operand in operations
    ]
    return {"type": "state.changed", "change": {"patch": spelled}, **fields}
