"""Static files, at an address that changes with their content, so that browsers may keep them for ever."""

import hashlib
from importlib.util import find_spec
from pathlib import Path

_htmx = find_spec("django_htmx")
assert _htmx
FOLDERS = (Path(__file__).resolve().parent.parent / "static", Path(str(_htmx.origin)).parent / "static")


def version() -> str:
    """One for all the files: scripts import each other by relative paths."""
    digest = hashlib.sha256()
    for folder in FOLDERS:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:10]
