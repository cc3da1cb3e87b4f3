import re

import pytest

from client.tests.console import CLIENT, EXAMPLES
from foldline_client import errors, options

NAMES = ("client.md", "steps.md", "adapters.md", "gates.md")
PAGES = {name: (CLIENT.parent / "docs" / name).read_text() for name in NAMES}
SHOWN = re.compile(r"\(\.\./client/examples/([\w.]+)\):\n\n```\w+\n(.*?)```", re.DOTALL)
FILES = sorted(path.name for path in EXAMPLES.iterdir() if path.is_file())


@pytest.mark.parametrize("name", FILES)
def test_each_example_is_in_the_docs_as_it_is_on_disk(name):
    assert dict(SHOWN.findall("".join(PAGES.values())))[name] == (EXAMPLES / name).read_text()


@pytest.mark.parametrize("page", PAGES)
def test_the_docs_hold_no_python_that_is_not_an_example(page):
    assert "```python" not in SHOWN.sub("", PAGES[page])


def test_each_option_and_error_is_documented():
    names = {*options.StepOptions.__annotations__, *options.GateOptions.__annotations__}
    names |= {name for name, value in vars(errors).items() if isinstance(value, type)}
    assert [name for name in names if f"`{name}" not in PAGES["client.md"] + PAGES["steps.md"]] == []


def test_the_typescript_page_shows_each_example_as_it_is_on_disk_and_each_error():
    page, package = (CLIENT.parent / "docs" / "typescript.md").read_text(), CLIENT / "typescript"
    shown = re.findall(r"\(\.\./client/typescript/examples/([\w.-]+)\):\n\n```ts\n(.*?)```", page, re.DOTALL)
    assert dict(shown) == {path.name: path.read_text() for path in (package / "examples").iterdir()}
    assert page.count("```ts") == len(shown)
    names = re.findall(r"export class (\w+)", (package / "src" / "errors.ts").read_text())
    assert [name for name in names if f"`{name}`" not in page] == []
