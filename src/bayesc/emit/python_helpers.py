"""The functions with which emitted Python reads its data. Their source is copied, so they use nothing of bayesc."""

import re
import unicodedata
from typing import Any

import numpy as np


def require(holds: Any, message: str) -> None:
    if not np.all(holds):
        raise ValueError(message)


def has_column(data: Any, name: str) -> bool:
    names = getattr(getattr(data, "dtype", None), "names", None) or getattr(data, "column_names", data)
    return name in names


def numbers_of(data: Any, name: str, shape: Any = (), rows: bool = False) -> Any:
    """Floats, with NaN for a missing value. None in `shape` allows any length."""
    values = data[name]
    require(np.asarray(values).dtype.kind not in "mMc", f"{name} must be numbers")
    x = np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else np.asarray(values, float)
    own = x.shape[1:] if rows and x.ndim > len(shape) else x.shape
    fits = len(own) == len(shape) and all(wanted in (None, found) for wanted, found in zip(shape, own, strict=False))
    require(fits, f"{name} cannot have the shape {x.shape}")
    return x


def column_of(data: Any, name: str, shape: Any = ()) -> Any:
    x = numbers_of(data, name, shape, rows=True)
    return x if x.ndim > len(shape) else x[None]


def is_given(column: Any) -> Any:
    return ~np.isnan(column).all(axis=tuple(range(1, column.ndim)))


def rows_of(column: Any, used: Any, name: str) -> Any:
    """A single value serves for every row."""
    require(len(column) in (1, len(used)), f"{name} has {len(column)} rows, where {len(used)} are needed")
    return np.broadcast_to(column, (len(used), *column.shape[1:]))[used]


def is_positive_definite(x: Any) -> bool:
    symmetric = np.isfinite(x).all() and np.allclose(x, np.swapaxes(x, -1, -2), atol=0)
    return bool(symmetric and (np.linalg.eigvalsh(x) > 0).all())


def label_of(value: Any) -> str:
    """Empty for a missing value. 1 and 1.0 are one label, and outer spaces do not count."""
    if value is None or type(value).__name__ == "NAType" or value != value:
        return ""
    text = str(value).lower() if isinstance(value, bool | np.bool_) else str(value)
    return re.sub(r"^(-?\d+)\.0$", r"\1", unicodedata.normalize("NFC", text).replace("\xa0", " ").strip())


def labels_of(data: Any, name: str, declared: Any = None, is_outcome: bool = False) -> Any:
    """The levels, and each row's position among them: -1 where it is missing."""
    column = data[name]
    kind: Any = getattr(column, "dtype", None)
    if declared is None and (getattr(kind, "ordered", False) or type(kind).__name__ == "Enum"):
        declared = list(kind.categories)
    if isinstance(kind, np.dtype) and kind.kind != "O" and not np.ma.isMaskedArray(column):
        values: Any
        values, rows = np.unique(column, return_inverse=True)
    else:
        cells = np.ma.atleast_1d(np.ma.asarray(column, object)).tolist()
        values = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
        rows = np.array([values[cell] for cell in cells], int)
    labels = {value: label_of(value) for value in values}
    if declared is None:
        found = {label: value for value, label in labels.items() if label}
        is_text = any(isinstance(value, str) for value in found.values())
        declared = sorted(found if is_text else found.values())
        gaps = [label for label in found if label.lower() in ("na", "n/a", "#n/a", "nan", "null")]
        numeric = all(label in gaps or re.fullmatch(r"[-+.\deE]+", label) for label in found)
        require(not (gaps and (numeric or is_outcome)), f"{name} holds {gaps}: give None for a missing value")
    positions = {label_of(level): i for i, level in enumerate(declared)} | {"": -1}
    strangers = sorted(set(labels.values()) - set(positions))
    require(not strangers, f"{name} holds {strangers[:5]}, which its levels lack")
    return np.array(declared), np.array([positions[label] for label in labels.values()], int)[rows.ravel()]


def has_label(data: Any, name: str, label: str, declared: Any = None) -> Any:
    """1 or 0 for each row, and NaN where it is missing."""
    levels, codes = labels_of(data, name, declared, is_outcome=True)
    labels = list(map(label_of, levels))
    require(label in labels, f"{name} is never {label!r}: correct that, or declare its levels in the spec")
    return np.where(codes < 0, np.nan, codes == labels.index(label))


def combined(*columns: Any) -> Any:
    """The same for the combinations that occur in several columns."""
    table = np.column_stack([codes for _, codes in columns])
    complete = (table >= 0).all(axis=1)
    found, positions = np.unique(table[complete], axis=0, return_inverse=True)
    codes = np.full(len(table), -1)
    codes[complete] = positions.ravel()
    return np.column_stack([levels[found[:, i]] for i, (levels, _) in enumerate(columns)]), codes


def numbered(data: Any, name: str, count: int) -> Any:
    """The levels and the positions of an outcome that numbers `count` categories: from 0, from 1, or all in a run."""
    kind = getattr(data[name], "dtype", None)
    if getattr(kind, "ordered", False) or type(kind).__name__ == "Enum":
        levels, codes = labels_of(data, name)
        require(len(levels) == count, f"{name} has {len(levels)} levels, but there are {count} categories")
        return levels, codes
    message = f"{name} does not show how it numbers its {count} categories: declare its levels in the spec"
    try:
        x = column_of(data, name)
    except ValueError:
        raise ValueError(message) from None
    seen = np.unique(x[is_given(x)])
    require(np.isfinite(seen) & (seen == np.round(seen)), message)
    low, high = (seen[0], seen[-1]) if len(seen) else (0, 0)
    from_zero, from_one = low == 0 and high < count, low >= 1 and high == count
    require(from_zero or from_one or len(seen) == count == high - low + 1, message)
    base = 0 if from_zero else 1 if from_one else int(low)
    return base + np.arange(count), np.where(is_given(x), x - base, -1).astype(int)
