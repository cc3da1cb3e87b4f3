import argparse
import os
from pathlib import Path

from tests.benchmarks import crowding, deriving, growth, overview, reading, traces, waiting, writing

PARTS = {
    part.__name__: part
    for part in (
        *(writing.start, writing.events, writing.servers, writing.workers, writing.langgraph, writing.imports),
        *(traces.otlp, reading.depth, reading.breadth, deriving.derived, growth.scaling),
        *(waiting.latency, waiting.inboxes, crowding.crowding, overview.questions),
    )
}

parser = argparse.ArgumentParser(prog="make bench ARGS=", description="DATABASE_URL picks PostgreSQL over SQLite.")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
parser.add_argument("--mlflow", type=Path, metavar="PROGRAM", help="an `mlflow` program to measure beside ours")
parser.add_argument("--phoenix", type=Path, metavar="PROGRAM", help="a `phoenix` program, likewise")
parser.add_argument("--thorough", action="store_true", help="also verify the whole database, which takes minutes")
parser.add_argument("--runs", type=int, default=10_000, help="the larger project of `questions` (default: 10,000)")
options = parser.parse_args()
if unknown := set(options.parts) - PARTS.keys():
    parser.error(f"there is no part {min(unknown)}")

print(f"{'PostgreSQL' if os.environ.get('DATABASE_URL') else 'SQLite'}, {os.cpu_count()} cores")
for name in options.parts or PARTS:
    PARTS[name](options)
