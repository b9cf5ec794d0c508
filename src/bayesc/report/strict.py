"""The form of what `--json` prints."""

import math
from typing import Any

FORMAT = 1


def strict(value: Any) -> Any:
    """The same data as strict JSON holds it: an infinite number as "inf", and an undefined one as null."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
