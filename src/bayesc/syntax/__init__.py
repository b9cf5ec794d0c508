"""Text to a tree with source spans.

`parse` gives a spec's statements, and `parse_expression` one tree:

    first = parse("theta ~ Beta(2, 2); k ~ Binomial(20, theta)").statements[0]
    first.name, first.body.span.excerpt    # "theta", "Beta(2, 2)"
"""

from bayesc.syntax.reading import parse, parse_expression, written_out
from bayesc.syntax.tree import Spec, Statement, Tree, name_at, quoted
