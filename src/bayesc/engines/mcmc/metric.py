"""A linear map under which the posterior looks like a standard Normal: a scale for each axis, then a few stretches."""

from typing import NamedTuple

import numpy as np

from bayesc.expr import Array

_RIDGE = 1e-5  # added to each covariance, so that a direction in which nothing moved is left alone
MANY_DIMENSIONS, _SCEPTICISM = 100, 6  # there, most of what the weaker directions seem to gain is noise
_MOST_ENTRIES = 4_000_000  # of the draws from which directions are found
_MOST_DRAWS = 400  # of those, where they are too few to span the dimensions well
_MOST_OUTLIERS = 48  # principal components, of the draws and of their gradients
_OUTLYING = 2.0  # times the mean variance, in draws that had no part in finding the component


class Metric(NamedTuple):
    centre: Array
    scale: Array
    directions: Array  # orthonormal rows: none for a diagonal metric, and all for a dense one
    stretch: Array  # the sd along each, less 1

    def whiten(self, points: Array) -> Array:
        z = (points - self.centre) / self.scale
        return z - (z @ self.directions.T * (self.stretch / (1 + self.stretch))) @ self.directions

    @property
    def log_volume(self) -> float:
        return float(np.log(self.scale).sum() + np.log1p(self.stretch).sum())

    def misfit(self, points: Array, gradients: Array) -> float:
        """The Fisher divergence from the Normal, for each dimension."""
        forces = gradients * self.scale
        forces += (forces @ self.directions.T * self.stretch) @ self.directions
        return float(np.mean((self.whiten(points) + forces) ** 2))

    def colour(self, z: Array) -> Array:
        return self.centre + self.scale * (z + (z @ self.directions.T * self.stretch) @ self.directions)


def diagonal(centre: Array, scale: Array) -> Metric:
    scale = np.where(np.isfinite(scale) & (scale > 0), scale, 1.0)
    return Metric(centre, scale, np.zeros((0, len(centre))), np.zeros(0))


@np.errstate(all="ignore")
def by_axis(points: Array, gradients: Array) -> Metric:
    """Centred on the last point, which rounding then cannot move. Where nothing moved, its gradient is the guide."""
    scale = np.sqrt(points.std(0) / gradients.std(0))
    return diagonal(points[-1].copy(), np.where((scale > 0) & (scale < np.inf), scale, 1 / (1 + np.abs(gradients[-1]))))


def fit(points: Array, gradients: Array, cost: float) -> Metric:
    """The geometric mean of the draws' covariance and the inverse of their gradients', which is exact for a Normal.

    It keeps as many directions as pay, when a gradient takes `cost` instructions.
    """
    count, size = points.shape
    with np.errstate(all="ignore"):
        metric = diagonal(points.mean(0), np.sqrt(points.std(0) / gradients.std(0)))
        spanned = size <= max(MANY_DIMENSIONS, count / 2)
        wanted = min(count if spanned else _MOST_DRAWS, _MOST_ENTRIES // size)
        chosen = np.linspace(0, count - 1, min(count, wanted)).astype(int)
        x, g = (points[chosen] - metric.centre) / metric.scale, (gradients[chosen] - gradients.mean(0)) * metric.scale
        if size == 1 or len(chosen) < 10 or not np.isfinite(np.vdot(x, x) + np.vdot(g, g)):
            return metric
        if not spanned:
            basis = np.linalg.qr(np.hstack([_outliers(x), _outliers(g)]))[0]
        else:
            basis = np.linalg.qr(np.vstack([x, g]).T)[0] if size > 2 * len(x) else np.eye(size)
        variances, directions = _geometric_mean(x @ basis, g @ basis)
        if not (variances > 0).all():
            return metric
        logs = 0.5 * np.log(variances)
    order = np.argsort(-np.abs(logs))
    # A trajectory's length goes as the ratio of the widest scale to the narrowest, of those that are not evened out.
    left = np.append(logs[order], 0.0)[::-1]
    spread = (np.maximum.accumulate(left) - np.minimum.accumulate(left))[::-1]
    price = (2 * size + 100) * (_SCEPTICISM if size > MANY_DIMENSIONS else 1)
    work = np.log(cost + 60 * size + 600 + np.arange(len(spread)) * price)
    kept = order[: np.argmin(np.maximum(spread, 0.3) + work)]
    return metric._replace(
        directions=np.ascontiguousarray((basis @ directions[:, kept]).T), stretch=np.expm1(logs[kept])
    )


def _outliers(rows: Array) -> Array:
    """As columns, the leading principal components: as many as stand out in one half, when found from the other."""
    products, half = rows @ rows.T, len(rows) // 2
    values, weights = (found[..., ::-1][..., :_MOST_OUTLIERS] for found in np.linalg.eigh(products[:half, :half]))
    held_out = np.mean((products[half:, :half] @ weights) ** 2, axis=0) / np.maximum(values, _RIDGE)
    count = min(np.sum(held_out > _OUTLYING * np.mean(rows**2)), len(rows) // 6)
    return rows.T @ np.linalg.eigh(products)[1][:, len(rows) - count :] if count else rows.T[:, :0]


def _geometric_mean(x: Array, g: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of the S for which S cov(g) S = cov(x)."""
    ridge = _RIDGE * np.eye(x.shape[1])
    values, vectors = np.linalg.eigh(g.T @ g / len(g) + ridge)
    values = np.sqrt(np.maximum(values, _RIDGE))
    root = vectors * values
    inner, turn = np.linalg.eigh(root.T @ (x.T @ x / len(x) + ridge) @ root)
    half = (vectors / values) @ turn * np.maximum(inner, _RIDGE**2) ** 0.25
    return np.linalg.eigh(half @ half.T)
