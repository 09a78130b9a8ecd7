"""The gate for CI: each session is held to limits, and to its partner in an earlier run."""

from ctxviz.gate.checking import assert_passes, check
from ctxviz.gate.verdict import Judgement, Verdict

__all__ = ["Judgement", "Verdict", "assert_passes", "check"]
