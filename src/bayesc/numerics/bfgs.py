"""The modes of a log density with a gradient, by BFGS from many starts at once, and Newton's method at the end."""

from collections.abc import Iterable

import numpy as np

from bayesc.numerics.arrays import Array
from bayesc.numerics.optimise import HOPELESS, LogDensity, Mode, WithGradient, newton

_ITERATIONS, _NEWTON_ITERATIONS = 300, 8
_CLOSE = 1e-3  # the rise in log density that is still expected
_ARMIJO = 1e-4  # the share of the expected rise that a step must make: the textbook's value
_WIDENING = 4.0  # the most in one iteration
_STALL = 10  # iterations, over which a search's rise is measured
_DAMPING = 0.1  # the least curvature along a step, as a share of that expected (Powell)


@np.errstate(all="ignore")
def climb(
    log_density: LogDensity, with_gradient: WithGradient, starts: Array, further: Iterable[Array] = ()
) -> list[Mode]:
    """The distinct ends of the searches, highest first. Starts are rows, though `log_density` takes columns.

    While only one search has reached the highest end, there may well be a higher, and `further` starts are tried.
    """
    ends, further = _search(with_gradient, starts), iter(further)
    while np.count_nonzero(ends[1] > ends[1].max() - 1) < 2 and (more := next(further, None)) is not None:
        ends = tuple(map(np.concatenate, zip(ends, _search(with_gradient, more), strict=True)))
    points, logs, inverses, arrived = ends
    log_masses, modes = logs + np.linalg.slogdet(inverses)[1] / 2, list[Mode]()
    for k in np.argsort(-logs):
        end = Mode(points[k], logs[k], 1e-3 * np.eye(starts.shape[1]), False)
        is_hopeless = max(logs[k] - logs.max(), log_masses[k] - log_masses[logs.argmax()]) < -HOPELESS
        if is_hopeless or any(map(end.is_near, modes)):
            continue
        if arrived[k]:
            sizes, directions = np.linalg.eigh(inverses[k])
            root = directions * np.sqrt(np.abs(sizes))
            found = newton(log_density, points[[k]], root[None], _NEWTON_ITERATIONS, with_gradient=with_gradient)
            end = found[0] if found and found[0].converged else end
        if not any(map(end.is_near, modes)):
            modes.append(end)
    return modes


def _search(with_gradient: WithGradient, starts: Array) -> tuple[Array, ...]:
    """The ends, their log densities, the estimates of their covariances, and which have arrived."""
    points, (logs, gradients) = starts.copy(), with_gradient(starts)
    eye = np.eye(starts.shape[1])
    inverses = eye / (1 + np.linalg.norm(gradients, axis=1))[:, None, None]
    lengths, arrived = np.ones(len(points)), np.zeros(len(points), bool)
    history = [logs.copy()]
    for iteration in range(_ITERATIONS):
        moves = (inverses @ gradients[:, :, None])[:, :, 0]
        gains = np.vecdot(moves, gradients)
        arrived |= (gains < _CLOSE) & (iteration > 4)
        history.append(logs.copy())
        if iteration > _STALL and arrived[top := logs.argmax()]:
            # A search within a standard deviation of the highest end has arrived at it.
            gaps = points - points[top]
            is_near = np.vecdot(gaps, gaps @ np.linalg.pinv(inverses[top], hermitian=True)) < 1
            arrived |= is_near & (logs > logs[top] - 1)
            # As in Newton's method, one that is far below and barely climbing is given up, once two others agree.
            if np.count_nonzero(arrived & (logs > logs[top] - 1)) > 1:
                lengths[logs + 10 * (logs - history[-_STALL]) < logs[top] - HOPELESS] = 0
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
        # An estimate that is too narrow widens very slowly on its own (Al-Baali's self-scaling).
        widening = np.clip(np.vecdot(s, y) / np.vecdot(image[..., 0], y), 1, _WIDENING)[:, None, None]
        image *= widening
        half = scaled * (s[:, None] / 2 + (image.mT @ y[:, :, None]) * scaled.mT / 2 - image.mT)
        inverses[k] = widening * inverses[k] + half + half.mT
    return points, logs, inverses, arrived
