"""The sets of values that a variable or an argument may take. One with a `Structure` has a file of its own."""

from bayesc.families.domains.domain import Domain
from bayesc.families.domains.positive_definite import POSITIVE_DEFINITE
from bayesc.families.domains.simplex import SIMPLEX, SUM_TOLERANCE
from bayesc.families.domains.structure import Image, Structure

REAL = Domain()
POSITIVE = Domain(0)
NON_NEGATIVE = Domain(0, lower_included=True)
UNIT = Domain(0, 1, lower_included=True, upper_included=True)
OPEN_UNIT = Domain(0, 1)
POSITIVE_UNIT = Domain(0, 1, upper_included=True)
INTEGER = Domain(kind="integer")
COUNT = Domain(0, lower_included=True, kind="integer")
FLAG = UNIT._replace(kind="integer")
VECTOR = Domain(rank=1)
POSITIVE_VECTOR = Domain(0, rank=1)
COUNT_VECTOR = COUNT._replace(rank=1)
