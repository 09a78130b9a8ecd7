"""The views of one thread."""

from ctxviz.ui.views import advice, cache, compare, cost, evictions, export, findings, positions, slots, tune

VIEWS = {
    "Slots": slots.show_slots,
    "Evictions": evictions.show_evictions,
    "Positions": positions.show_positions,
    "Cache": cache.show_cache,
    "Cost": cost.show_cost,
    "Findings": findings.show_findings,
    "Advice": advice.show_advice,
    "Compare": compare.show_compare,
    "Tune": tune.show_tune,
    "Export": export.show_export,
}
