"""Answers as people read them. Everything here is given plain data, as `run --json` prints it, and marginals.

text.render(answer, marginal_of)        what `bayesc run` prints
tables.PrintedTable(header, rows)       any aligned table, as `.text()` or `.html()`
numbers                                 figures with as many digits as mean something
spreadsheet.render(answer)              what `--csv` prints
progress.ProgressBar()                  for `Options.progress`
files                                   output paths: checking and writing
plots                                   matplotlib figures, and `save`
page                                    the HTML report, and fragments for Jupyter
"""
