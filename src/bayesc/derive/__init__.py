"""A posterior as formulas in the user's names, for the symbolic answer, `explain`, `lookup` and `emit`.

formal = Formal(graph)               the same model with a symbol for each piece of data, planned afresh
tidy(node), centred(node)            a formula as a person would write it
Text(formal)(node), Latex(...)       and in print
Table(graph), Updates(graph)         for `emit`: the rows that each outcome uses, with their checks; and the formulas
"""
