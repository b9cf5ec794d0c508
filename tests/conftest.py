import os
import tempfile

# The tests neither read nor fill the user's own cache.
_cache = tempfile.TemporaryDirectory(prefix="bayesc-tests-")
os.environ["BAYESC_CACHE"] = _cache.name
