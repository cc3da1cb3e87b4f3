import sys

from foldline_client import Run

with Run(sys.argv[1]) as run:
    print(run.question("A-4417 arrived broken. What do we offer?", {"enum": ["refund", "replacement", "voucher"]}))
