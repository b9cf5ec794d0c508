import os
import signal
import tempfile

# The tests neither read nor fill the user's own cache.
_cache = tempfile.TemporaryDirectory(prefix="bayesc-tests-")
os.environ["BAYESC_CACHE"] = _cache.name

# A shell's background job inherits an ignored Ctrl-C, which the tests of interruption need.
signal.signal(signal.SIGINT, signal.default_int_handler)
