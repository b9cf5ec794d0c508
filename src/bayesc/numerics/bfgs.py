"""The modes of a log density with a gradient, by BFGS from many starts at once, and Newton's method at the end."""

import numpy as np

from bayesc.numerics.arrays import Array
from bayesc.numerics.optimise import LogDensity, Mode, WithGradient, newton

_ITERATIONS, _NEWTON_ITERATIONS = 300, 8
_CLOSE = 1e-3  # the rise in log density that is still expected
_ARMIJO = 1e-4  # the share of the expected rise that a step must make: the textbook's value
_DAMPING = 0.1  # the least curvature along a step, as a share of that expected (Powell)


@np.errstate(all="ignore")
def climb(log_density: LogDensity, with_gradient: WithGradient, starts: Array) -> list[Mode]:
    """The distinct ends of the searches, highest first. Starts are rows, though `log_density` takes columns."""
    points, logs, inverses, arrived = _search(with_gradient, starts)
    modes: list[Mode] = []

    def is_new(point: Array) -> bool:
        return all(np.sum(np.linalg.solve(mode.root, point - mode.point) ** 2) > 1 for mode in modes)

    for k in np.argsort(-logs):
        if not is_new(points[k]):
            continue
        found = []
        if arrived[k]:
            sizes, directions = np.linalg.eigh(inverses[k])
            root = directions * np.sqrt(np.abs(sizes))
            found = newton(log_density, points[[k]], root[None], _NEWTON_ITERATIONS, with_gradient=with_gradient)
        if not (found and found[0].converged):
            modes.append(Mode(points[k], logs[k], 1e-3 * np.eye(starts.shape[1]), False))
        elif is_new(found[0].point):
            modes.append(found[0])
    return modes


def _search(with_gradient: WithGradient, starts: Array) -> tuple[Array, Array, Array, Array]:
    """The ends, their log densities, the estimates of their covariances, and which have arrived."""
    points, (logs, gradients) = starts.copy(), with_gradient(starts)
    eye = np.eye(starts.shape[1])
    inverses = eye / (1 + np.linalg.norm(gradients, axis=1))[:, None, None]
    lengths, arrived = np.ones(len(points)), np.zeros(len(points), bool)
    for iteration in range(_ITERATIONS):
        moves = (inverses @ gradients[:, :, None])[:, :, 0]
        gains = np.vecdot(moves, gradients)
        arrived |= (gains < _CLOSE) & (iteration > 4)
        going = np.flatnonzero(~arrived & (lengths > 1e-12))
        if not len(going):
            break
        s = moves[going] * lengths[going, None]
        new_logs, new_gradients = with_gradient(points[going] + s)
        y = gradients[going] - new_gradients
        curvature, expected = np.vecdot(s, y), (lengths * gains)[going]
        better = (new_logs > logs[going] + _ARMIJO * expected) & np.isfinite(new_logs + curvature)
        # Where the log density hardly curves, the next step is made longer, but only by so much.
        y += np.maximum(_DAMPING - curvature / expected, 0)[:, None] * gradients[going]
        lengths[going] = np.where(better, 1, lengths[going] * 0.25)
        k, s, y = going[better], s[better], y[better]
        points[k], logs[k], gradients[k] = points[k] + s, new_logs[better], new_gradients[better]
        scaled = (s / np.vecdot(s, y)[:, None])[:, :, None]
        image = inverses[k] @ y[:, :, None]
        half = scaled * (s[:, None] / 2 + (image.mT @ y[:, :, None]) * scaled.mT / 2 - image.mT)
        inverses[k] += half + half.mT
    return points, logs, inverses, arrived
