"""What the theme has no setting for."""

from ctxviz.charts.style import SLOT_COLOURS

_RULES = """
/* The empty band above the page would push the chart off a small screen, as would a two-line uploader. */
[data-testid="stMainBlockContainer"] { padding: 4.2rem 2rem 3rem }
[data-testid="stSidebarHeader"] { height: 2.2rem; margin-bottom: 0 }
[data-testid="stFileUploaderDropzone"] { flex-direction: row !important; align-items: center !important }
[data-testid="stFileUploaderDropzone"] > span { width: auto !important }
/* This toolbar would cover the filters, and search one page alone. A toast would cover the uploader. */
.st-key-listing [data-testid="stElementToolbar"] { display: none }
[data-testid="stToastContainer"] { top: auto !important; bottom: 1rem }
/* A fade on each outdated element slows every redraw. One timer dims them all, if the wait is long. */
[data-stale="true"] { opacity: var(--outdated, 1) !important; transition: none !important }
[data-test-script-state="running"] { animation: dim 0s 0.5s forwards }
@keyframes dim { to { --outdated: 0.35 } }
"""
# A screen reader would spell out any markup in a widget's label.
_SWATCHES = "".join(
    f'.st-key-ratio-{slot.label} label p::before {{ content: "■ "; color: {colour} }}'
    for slot, colour in SLOT_COLOURS.items()
)
STYLE = f"<style>{_RULES}{_SWATCHES}</style>"
