"""The views of one thread."""

from ctxviz.ui.views import cache, compare, cost, evictions, export, findings, positions, slots, tune

VIEWS = {
    "Slots": slots.show,
    "Evictions": evictions.show,
    "Positions": positions.show,
    "Cache": cache.show,
    "Cost": cost.show,
    "Findings": findings.show,
    "Compare": compare.show,
    "Tune": tune.show,
    "Export": export.show,
}
