"""Set-up that all the tests share."""

import os
import signal
import tempfile

# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Verdicts on rules are cached, and the tests must neither read nor fill the user's own cache.
_CACHE = tempfile.TemporaryDirectory(prefix="eqsat-cache-")
os.environ["XDG_CACHE_HOME"] = _CACHE.name
