"""One invocation of the serverless example: to begin an order, or with a callback's headers and body."""

import json
import runpy
import sys
from pathlib import Path

example = runpy.run_path(Path(__file__).parents[2] / "client" / "examples" / "serverless.py")
if len(sys.argv) == 2:
    print(example["handle_order"](sys.argv[1]))
else:
    print(*example["wake"](sys.argv[2].encode(), json.loads(sys.argv[1])))
