"""The old name of `domains`."""

from bayesc.families.domains import *  # noqa: F403
from bayesc.families.domains import NON_NEGATIVE, POSITIVE, REAL, Domain  # noqa: F401
