"""The product's own settings, on a scratch data folder. DATABASE_URL picks the database, as it does for users."""

import atexit
import gc
import os
import shutil
import tempfile

gc.set_threshold(15_000, 10, 10)  # As `foldline` does. With the default, collecting takes a tenth of the tests' time.
os.environ["FOLDLINE_DATA"] = tempfile.mkdtemp(prefix="foldline-tests-")
os.environ.pop("FOLDLINE_URL", None)
os.environ["FOLDLINE_SLACK_API"] = "http://127.0.0.1:0/"  # Nothing can listen there. No test may reach Slack.
atexit.register(shutil.rmtree, os.environ["FOLDLINE_DATA"], ignore_errors=True)

from config.settings import *  # noqa: E402, F403
from config.settings import DATABASES, FOLDLINE_DATA  # noqa: E402

# A file, not memory: locking and WAL are part of what is tested.
_is_sqlite = "sqlite" in DATABASES["default"]["ENGINE"]
DATABASES["default"]["TEST"] = {"NAME": str(FOLDLINE_DATA / "test.sqlite3") if _is_sqlite else f"test_{os.getpid()}"}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
