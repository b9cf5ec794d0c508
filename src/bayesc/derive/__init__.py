"""A posterior as formulas in the user's names, for the symbolic answer, `explain`, `lookup` and `emit`.

`Formal` is the model with a symbol for each piece of data, and `Posteriors` has the laws that its plan gives.
"""
