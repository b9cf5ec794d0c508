"""How a study will behave before it is run: each query, averaged over the data that a truth could give.

A `study` is the spec at one size, with its outcomes reduced to `statistics`. Its `analysis` answers the queries for
many data sets at once. The average over a `truth` is by `sums`, by `integrals`, or else by `simulation`.
"""
