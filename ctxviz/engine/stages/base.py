"""What every stage is: settings that can be saved, and the actions that they start."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Annotated, Any, Literal, Protocol, get_args, get_origin

import msgspec
from msgspec import Meta, Struct, structs

from ctxviz.engine.window import Window
from ctxviz.model import PolicyError

Action = Callable[[], None]
"""Run once per call, after the agent's own edits, in the order of the policy's stages."""

High = Annotated[
    float, Meta(gt=0, le=1, title="High mark", description="Trim above this share of the budget.")
]
Low = Annotated[
    float, Meta(ge=0, le=1, title="Low mark", description="Trim down to this share of the budget.")
]
WhenCold = Annotated[
    bool,
    Meta(title="Only when the cache is cold", description="Wait for a cold cache, or for a full window."),
]
Ratio = Annotated[
    float, Meta(ge=1, le=100, title="Summary ratio", description="Tokens in for each token out.")
]
UserTextToKeep = Annotated[
    int, Meta(ge=0, title="User text to keep", description="The newest user messages up to this size stay.")
]
AtLeast = Annotated[
    int,
    Meta(
        ge=0, title="At least", description="Wait until this many tokens can go at once, to spare the cache."
    ),
]


class Runnable(Protocol):
    """What the engine runs: a stage, or a baseline that no policy can hold, such as hindsight."""

    def start(self, window: Window) -> Sequence[Action]: ...


class Stage(Struct, frozen=True, forbid_unknown_fields=True, tag_field="type"):
    """Subclasses give their name in files as `tag`, and a docstring of one line."""

    def __post_init__(self) -> None:
        for name, kind in _field_types(type(self)):
            try:
                structs.force_setattr(self, name, msgspec.convert(getattr(self, name), kind))
            except msgspec.ValidationError as error:
                raise PolicyError(f"stage {self.stage_name()}, {name}: {error}") from None
        low, high = getattr(self, "low", 0), getattr(self, "high", 1)
        if low > high and low == getattr(type(self)(), "low", None):
            structs.force_setattr(self, "low", high)  # Left at its default, it follows the high mark down.
        else:
            check_marks(low, high)

    @classmethod
    def stage_name(cls) -> str:
        return str(cls.__struct_config__.tag)

    def start(self, window: Window) -> Sequence[Action]:
        raise NotImplementedError


def check_marks(low: float, high: float) -> None:
    if low > high:
        raise PolicyError(f"the low mark ({low:g}) cannot be above the high mark ({high:g})")


def names_tool(patterns: Sequence[str], name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def settings_text(stage: type[Stage]) -> str:
    """Each setting with its default and description, for the stage's docstring."""
    lines = []
    for field in structs.fields(stage):
        kind, meta = get_args(field.type)
        choices = f" One of: {', '.join(get_args(kind))}." if get_origin(kind) is Literal else ""
        lines.append(f"    {field.name}={field.default!r}: {meta.title}. {meta.description}{choices}")
    return "\n".join(["Settings:", *lines]) if lines else "It has no settings."


@cache
def _field_types(stage: type[Stage]) -> list[tuple[str, Any]]:
    return [(field.name, field.type) for field in structs.fields(stage)]
