"""A prior with point masses has no density for an engine to follow, so it is rewritten as a choice and a slab."""

from bayesc import families
from bayesc.expr import Node, ops
from bayesc.families import Law, Mixture, Point
from bayesc.plan.part import Factor, Free
from bayesc.plan.rules.interface import Rewrite


def rewritten(free: Free) -> Rewrite | None:
    parts = free.prior.parts if isinstance(free.prior, Mixture) else [free.prior]
    if free.domain.discrete or not any(isinstance(part, Point) for part in parts):
        return None
    mixture = free.prior if isinstance(free.prior, Mixture) else Mixture([1], parts)
    pairs = list(zip(mixture.weights, mixture.parts, strict=True))
    points = [(weight, part.value) for weight, part in pairs if isinstance(part, Point)]
    slabs = [(weight, part) for weight, part in pairs if not isinstance(part, Point)]
    choice, slab = (ops.unknown(f"{free.name}.{what}", free.node.shape) for what in ("choice", "slab"))
    priors: dict[Node, Law] = {}
    if slabs:
        weight = ops.add(*(weight for weight, _ in slabs))
        priors[slab] = (
            slabs[0][1] if len(slabs) == 1 else Mixture([w / weight for w, _ in slabs], [p for _, p in slabs])
        )
        points.append((weight, slab))
    priors[choice] = families.CATEGORICAL(ops.stack([weight for weight, _ in points], -1))
    value = points[-1][1]
    for position, (_, point) in enumerate(points[:-1]):
        value = ops.where(ops.equal(choice, position), point, value)
    value = ops.broadcast(value, free.node.shape)
    if (free.lower, free.upper) == free.prior.bounds():
        return Rewrite(value, priors)
    allowed = (value >= free.lower) * (value <= free.upper)
    return Rewrite(value, priors, [Factor(ops.where(allowed, 0, -ops.INFINITY), (free.name,))])
