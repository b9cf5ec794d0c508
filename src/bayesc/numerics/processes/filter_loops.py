"""The Kalman filter and smoother of a sum of Matérn processes on a line, as a compiled loop.

`reads` is a tuple, so that the loops over the states have a length that is known when they are compiled.
"""

import math

from bayesc.numerics.arrays import Array
from bayesc.numerics.jit import loop
from bayesc.numerics.primitives import borrow, give_back

_FORGOTTEN = 150.0  # a gap of so many decay lengths leaves no memory

WHITEN, SMOOTH, VARIANCES, COLOUR, COLOUR_TRANSPOSED = range(5)


@loop
def run(
    task: int,
    reads: tuple[float, ...],
    powers: Array,
    rates: Array,
    stationary: Array,
    gaps: Array,
    precisions: Array,
    values: Array,
    result: Array,
) -> float:
    """Fills `result`, and returns the log determinant. The state moves by exp(-u) (I + u N + u^2 N^2 / 2).

    `powers` holds those three matrices, and u is a gap times each state's rate. The process is `reads` @ state.
    The backward pass is that of Durbin and Koopman, which inverts nothing.
    """
    p, (count, width) = len(reads), values.shape
    stored = count if task != WHITEN and task != COLOUR else 1
    moves, gains, weights = borrow((stored, p, p)), borrow((stored, p)), borrow((stored,))
    move, learnt, half = borrow((p, p)), borrow((p, p)), borrow((p, p))  # learnt: the prior's less the state's
    state, moved, gain = borrow((width, p)), borrow((p,)), borrow((p,))
    log_determinant, product, last_gap = 0.0, 1.0, -1.0
    for t in range(count):
        if gaps[t] != last_gap:
            last_gap, u, decay = gaps[t], 0.0, 0.0
            for i in range(p):
                if reads[i]:  # the first state of a term
                    u = min(rates[i] * last_gap, _FORGOTTEN)
                    decay = math.exp(-u)
                for j in range(p):
                    move[i, j] = decay * (powers[0, i, j] + u * (powers[1, i, j] + u * powers[2, i, j]))
        for i in range(p):
            for j in range(p):
                total = 0.0
                for k in range(p):
                    total += move[i, k] * learnt[k, j]
                half[i, j] = total
        variance = 0.0
        for i in range(p):
            gain[i] = 0.0
            for j in range(p):
                total = 0.0
                for k in range(p):
                    total += half[i, k] * move[j, k]
                learnt[i, j] = total
                gain[i] += (stationary[i, j] - total) * reads[j]
            variance += gain[i] * reads[i]
        variance = max(variance, 0.0)
        ratio = 1 + precisions[t] * variance
        weight = precisions[t] / ratio  # of the innovation
        product *= ratio
        if product > 1e100:
            log_determinant, product = log_determinant + math.log(product), 1.0
        for i in range(p):
            for j in range(p):
                learnt[i, j] += weight * gain[i] * gain[j]
        if stored > 1 or count == 1:
            weights[t] = weight
            for i in range(p):
                gains[t, i] = gain[i]
                for j in range(p):
                    moves[t, i, j] = move[i, j]
        if task == VARIANCES:
            result[t, 0] = variance
        for c in range(width if task != VARIANCES and task != COLOUR_TRANSPOSED else 0):
            expected = 0.0
            for i in range(p):
                total = 0.0
                for j in range(p):
                    total += move[i, j] * state[c, j]
                moved[i] = total
                expected += total * reads[i]
            innovation = values[t, c] / math.sqrt(weight) if task == COLOUR else values[t, c] - expected
            for i in range(p):
                state[c, i] = moved[i] + weight * gain[i] * innovation
            if task == WHITEN:
                result[t, c] = innovation * math.sqrt(weight)
            else:
                result[t, c] = expected + innovation if task == COLOUR else expected
    log_determinant += math.log(product)

    for i in range(p):  # these now hold the gradient and the curvature of the later points' log likelihood
        for c in range(width):
            state[c, i] = 0.0
        for j in range(p):
            learnt[i, j] = 0.0
    for t in range(-1 if task in (WHITEN, COLOUR) else count - 1, -1, -1):
        weight = weights[t]
        for c in range(width if task != VARIANCES else 0):
            pull = 0.0
            for i in range(p):
                pull += gains[t, i] * state[c, i]
            if task == SMOOTH:
                push = weight * (values[t, c] - result[t, c] - pull)
            else:
                push = values[t, c]
                result[t, c] = (push + weight * pull) / math.sqrt(weight)
            for i in range(p):
                moved[i] = state[c, i] + reads[i] * push
                if task == SMOOTH:
                    result[t, c] += gains[t, i] * moved[i]
            for j in range(p):
                total = 0.0
                for i in range(p):
                    total += moves[t, i, j] * moved[i]
                state[c, j] = total
        if task == VARIANCES:
            curvature = 0.0
            for i in range(p):
                moved[i] = 0.0
                for j in range(p):
                    moved[i] += learnt[i, j] * gains[t, j]
                curvature += gains[t, i] * moved[i]
            kept = 1 / (1 + precisions[t] * result[t, 0])
            result[t, 0] = max(kept * (result[t, 0] - kept * curvature), 0.0)
            for i in range(p):
                for j in range(p):
                    crossed = reads[i] * moved[j] + moved[i] * reads[j]
                    learnt[i, j] += weight * (reads[i] * reads[j] * (1 + weight * curvature) - crossed)
            for i in range(p):
                for j in range(p):
                    total = 0.0
                    for k in range(p):
                        total += moves[t, k, i] * learnt[k, j]
                    half[i, j] = total
            for i in range(p):
                for j in range(p):
                    total = 0.0
                    for k in range(p):
                        total += half[i, k] * moves[t, k, j]
                    learnt[i, j] = total
    give_back(moves)
    for matrix in (gains, move, learnt, half, state):
        give_back(matrix)
    for vector in (weights, moved, gain):
        give_back(vector)
    return log_determinant
