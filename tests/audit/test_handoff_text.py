"""Text from a log stays text in the Markdown transcript, and base64 stays out of it."""

import base64
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from runs.audit.handoff import blobs, edited_files
from runs.audit.handoff.markdown_text import code_span, fenced, visible

PARSER = MarkdownIt("commonmark", {"html": True}).enable("table")
PIECES = ["`", "```", "`" * 300, "~~~", "\n", "\r", "\r\n", "\u2028", "\x85", "\f", "\t", " ", "\\", "\0", "|", "- "]
PIECES += ["# Step 9", "===", "<b>", "<!--", "[a](http://x)", "![a](b)", "[a]: b", "&lt;", "word"]
awkward = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
NOISE = random.Random(1).randbytes(3000)


@settings(max_examples=150)
@given(awkward, awkward)
def test_no_text_leaves_its_code(line, block):
    document = f"- {code_span(line)} x\n\n{fenced(block)}\n\n### {code_span(line)} end\n"

    tokens = PARSER.parse(document)

    assert [token.tag for token in tokens if token.nesting >= 0 and token.tag] == ["ul", "li", "p", "code", "h3"]
    assert {child.type for token in tokens for child in token.children or ()} <= {"text", "code_inline"}
    assert [token.content for token in tokens if token.type == "fence"] == [visible(block) + "\n"]
    assert [row[:2] for row in document.splitlines() if row[:1].strip()] == ["- ", "##"]


def test_invisible_characters_are_named_and_the_rest_is_kept():
    mask = f"[masked:{'a' * 24}]"

    assert visible(f"a\u202eb\0c\rd &amp; <é> {mask}") == f"a⟦U+202E⟧b⟦NUL⟧c⟦CR⟧d &amp; <é> {mask}"


@pytest.mark.parametrize(
    "encoded",
    [
        base64.b64encode(NOISE).decode(),
        base64.urlsafe_b64encode(NOISE).decode(),
        base64.encodebytes(NOISE).decode().strip(),
        base64.encodebytes(NOISE).decode().strip().replace("\n", "\\n"),
        "data:application/pdf;base64," + base64.b64encode(NOISE).decode(),
    ],
    ids=["plain", "url-safe", "wrapped", "escaped", "data-url"],
)
def test_base64_gives_way_to_a_label(encoded):
    [shown] = blobs.without_files({"deep": [f"before: {encoded} after"]})["deep"]

    assert shown.startswith("before: ⟦")
    assert shown.endswith("⟧ after")
    assert len(shown) < 60


@pytest.mark.parametrize("rest", ["\\nThe end", '\\"', "\\/x"])
def test_an_escape_after_base64_stays_whole(rest):
    encoded = base64.b64encode(NOISE[:300]).decode()
    assert blobs.without_files(f"before: {encoded}{rest}") == f"before: ⟦400 characters of base64⟧{rest}"


@pytest.mark.parametrize(
    "text",
    [NOISE.hex(), "x" * 5000, "\n".join(f"src/Main/{'very_long-folder/' * 4}File{n}" for n in range(50))],
    ids=["hex", "repeated", "paths"],
)
def test_other_long_words_stay(text):
    assert blobs.without_files(text) == text


def test_the_files_of_an_edit_are_found_by_name_or_in_a_patch():
    patch = "*** Begin Patch\n*** Update File: a.py\n+*** Add File: not.py\n*** Delete File: b.py\n*** End Patch"

    assert edited_files.files_in({"filePath": "c.py", "content": patch}) == ["c.py"]
    assert edited_files.files_in({"input": patch}) == edited_files.files_in(patch) == ["a.py", "b.py"]
    assert edited_files.files_in([1]) == []
