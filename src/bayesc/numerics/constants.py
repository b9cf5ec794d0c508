"""The constant of a Normal density."""

import math

LOG_TWO_PI = math.log(2 * math.pi)
LOG_ROOT_TWO_PI = LOG_TWO_PI / 2
