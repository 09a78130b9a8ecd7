"""Settings that are now refused, in a policy file from when they were not. The file keeps its meaning."""

from collections.abc import Iterator
from math import isnan
from typing import Any

import msgspec

from ctxviz.engine.rules import SETTINGS, Rule


def mend(fields: dict[str, Any]) -> Iterator[str]:
    """Changes a decoded file in place, and says what it changed. Any other mistake is left to be refused."""
    for number, stage in _tables(fields, "stages"):
        low, high = stage.get("low"), stage.get("high")
        if isinstance(low, int | float) and isinstance(high, int | float) and 0 < high < low <= 1:
            stage["low"] = high
            if low < 1:  # Earlier releases wrote the default of 1 into every file.
                yield f"stage {number}: its low mark is above its high mark, so it trims to {high:g}"
    for number, rule in reversed(_tables(fields, "rules")):
        if isinstance(rule.get("priority"), float) and isnan(rule["priority"]):
            del rule["priority"]
            yield f"rule {number}: its priority is no number, and is left out"
        if not rule.keys() & set(SETTINGS):
            msgspec.convert(rule | {"pinned": True}, Rule)  # Raises if it has another mistake.
            del fields["rules"][number - 1]
            yield f"rule {number} sets no slot, priority or pin, and is left out"


def _tables(fields: dict[str, Any], name: str) -> list[tuple[int, dict[str, Any]]]:
    rows = fields[name] if isinstance(fields.get(name), list) else []
    return [(number, row) for number, row in enumerate(rows, 1) if isinstance(row, dict)]
