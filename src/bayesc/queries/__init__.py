"""Marginals, predictions, derived quantities and queries, from the parts of a posterior.

joint = Joint(graph, [(part, result), ...], options)    # the result is None for a closed form
joint.marginal(node)        # a Marginal, for any expression of parameters and predictions
joint.answer(query)         # Answer(value, error, method)
joint.draw(count, rng)      # every variable by name, with the draws in the last axis
joint.at_points(rng)        # the same, with one draw at each of the sampler's own points
joint.problems              # the accuracy checks that have failed so far
"""

from bayesc.queries.joint import Joint
