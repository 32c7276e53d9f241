"""The product's settings on a throw-away home. Importing them starts nothing: see `tests.servers`."""

import atexit
import os
import shutil
import tempfile

# A developer's own installation must never be what the tests write to.
for _name in list(os.environ):
    _shared = _name in ("HYPHA_CACHE", "HYPHA_CONDA_CHANNEL")
    if _name in ("DATABASE_URL", "REDIS_URL") or (_name.startswith("HYPHA_") and not _shared):
        del os.environ[_name]
os.environ["HYPHA_HOME"] = tempfile.mkdtemp(prefix="hypha-tests-")
atexit.register(shutil.rmtree, os.environ["HYPHA_HOME"], ignore_errors=True)

from hypha_site.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
