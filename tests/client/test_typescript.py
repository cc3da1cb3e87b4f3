"""The TypeScript client's own tests against a real server, and its installs. `make test-typescript` runs them."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from client.tests.console import approve
from tests.support.node import PACKAGE, run_with

pytestmark = pytest.mark.install


def run_tests(console, version, *names):
    """In one process, which loads each framework once."""
    imports = "".join(f"import {(PACKAGE / 'test' / name).as_uri()!r};" for name in names)
    options = ["--test-reporter=spec", "--input-type=module", "--eval", imports]
    return run_with(version, "node", *options, REVIEWER_KEY=console.personal_key)


def test_the_core_on_node_20(console, watched):
    assert "ℹ fail 0" in run_tests(console, 20, "values.test.js", "run.test.js")


def test_the_helpers_on_node_22(console, watched):
    assert "ℹ fail 0" in run_tests(console, 22, "ai.test.js", "openai-agents.test.js", "claude-agent.test.js")


def test_the_real_claude_agent_sdk(console, watched):
    assert "ℹ fail 0" in run_tests(console, 22, "claude-agent.real.js")


def test_the_five_line_gate_runs_from_a_path_and_from_a_packed_file(console, watched, tmp_path, monkeypatch):
    checkout = shutil.copytree(PACKAGE, tmp_path / "checkout", ignore=shutil.ignore_patterns("node_modules", "build"))
    packed = tmp_path / run_with(20, "npm", "pack", "--silent", checkout)
    assert len((PACKAGE / "examples" / "quickstart.ts").read_text().splitlines()) == 5
    run = console.run("refund-4417")
    with ThreadPoolExecutor() as pool:
        for source in (checkout, packed):
            (project := tmp_path / f"from-{source.name}").mkdir()
            monkeypatch.chdir(project)
            Path("package.json").write_text('{"type": "module"}')
            run_with(20, "npm", "install", "--offline", "--no-audit", "--no-fund", source)
            shutil.copy(PACKAGE / "build" / "examples" / "quickstart.js", project)
            running = pool.submit(run_with, 20, "node", "quickstart.js")
            if source is checkout:
                run.decide(run.next_request(), approve)
            assert running.result() == "Refunded 120 on A-4417."
            assert [path.name for path in Path("node_modules").glob("[!.]*")] == ["foldline-client"]
    assert run.calls() == [("refund", {"order": "A-4417", "amount": 120}, "ok")]
