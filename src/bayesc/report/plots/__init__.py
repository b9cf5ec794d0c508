"""Pictures of marginals and draws. Each function gives a matplotlib figure, with a panel for each key of its mapping.

`save(figure, path)` writes PNG, SVG or PDF. Nothing here needs a display, or touches pyplot's state.
"""

from bayesc.report.plots.canvas import SMALL, save, svg
from bayesc.report.plots.densities import Updating, batches, overlay, updating
from bayesc.report.plots.ranges import curves, forest
from bayesc.report.plots.samples import Replicated, joint, predictive, traces
from bayesc.report.plots.studies import sweep
