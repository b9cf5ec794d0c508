"""Files, tables and settings to checked columns.

    wants = [Want("arm", labels=True), Want("views"), Want("clicks", "leaf"), Want("ctr", "parent")]
    dataset = bind(wants, ["ads.csv"], ["prior_weight=2"])
    dataset["views"].numbers(), dataset["arm"].labels(), dataset["clicks"].place(3)

A `Dataset` is a dict from name to `Column`, and holds only the names that were given: the caller decides whether one
that is absent is a fault. Columns with the same `origin` came from one table, so their rows go together.
`Column.of(name, values)` makes a column from Python values, such as a list written in a spec.
"""

from bayesc.data.binding import bind
from bayesc.data.column import Column, Origin
from bayesc.data.dataset import Dataset
from bayesc.data.labels import label_of
from bayesc.data.options import ReadOptions
from bayesc.data.reading import Reading
from bayesc.data.wants import Want
