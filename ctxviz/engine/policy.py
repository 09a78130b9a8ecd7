"""A policy: a budget and an ordered list of stages. Plain data, saved as TOML."""

import tomllib
import warnings
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from ctxviz.engine.budget import RATIO_PRESETS, Budget, Ratios
from ctxviz.engine.mending import mend
from ctxviz.engine.presets import PRESETS
from ctxviz.engine.rules import Rule
from ctxviz.engine.stages import STAGES, AnyStage
from ctxviz.model import PolicyError

FORMAT_VERSION = 1
MAX_WINDOW = 10**9
MAX_FILE_BYTES = 1 << 20


class Policy(Struct, frozen=True, forbid_unknown_fields=True):
    """What stays in the prompt: a budget, and stages that run in order at every call.

    Settings:
        name: What reports call it.
        window: In tokens. None means the recording's window, or that of a live agent's model.
        pin_task: Never evict the first user message or an instruction file.
        as_recorded: Reproduce the recording, its own compactions included, instead of running stages.
        ratios: How the slots share the window: `Ratios`, a preset's name or five percentages.
        stages: Any of those in `ctxviz.stages`.
        rules: Each `Rule` sets the slot, priority or pin of some blocks.
        recall: Give the model a tool that fetches evicted text, by the id in its placeholder or by search.
        keeps_compactions: In a replay, leave the agent's own compactions and masking in place, and run the
            stages on top. An `Assembler` always follows them.
    """

    name: str = "custom"
    window: int | None = None
    pin_task: bool = True
    as_recorded: bool = False
    ratios: Ratios = RATIO_PRESETS["default"]
    stages: tuple[AnyStage, ...] = ()
    rules: tuple[Rule, ...] = ()
    recall: bool = False
    keeps_compactions: bool = False

    def __post_init__(self) -> None:
        if self.window is not None and not (isinstance(self.window, int) and 0 < self.window <= MAX_WINDOW):
            raise PolicyError(f"the window must be a whole number of tokens from 1 to {MAX_WINDOW:,}")
        if self.as_recorded and self.stages:
            raise PolicyError("a policy with as_recorded cannot have stages")
        structs.force_setattr(self, "ratios", Ratios.parse(self.ratios))
        structs.force_setattr(self, "stages", tuple(self.stages))
        structs.force_setattr(self, "rules", tuple(self.rules))
        for stage in self.stages:
            _check_stage(stage)
        if not all(isinstance(rule, Rule) for rule in self.rules):
            raise PolicyError("each of a policy's rules must be a ctxviz.Rule")

    @classmethod
    def preset(
        cls, name: str, *, window: int | None = None, ratios: Ratios | str | Sequence[int] | None = None
    ) -> "Policy":
        """A policy by name, such as "batched", with its own window and ratios unless others are given."""
        if name not in PRESETS:
            raise PolicyError(f"unknown policy {name!r}; the presets are {', '.join(PRESETS)}")
        return cls(name, **PRESETS[name].settings).sized(window, ratios)

    @classmethod
    def find(cls, name_or_path: str) -> "Policy":
        """A preset by name, or else a file."""
        looks_like_file = Path(name_or_path).name != name_or_path or "." in name_or_path
        if name_or_path not in PRESETS and (looks_like_file or Path(name_or_path).exists()):
            return cls.load(name_or_path)
        return cls.preset(name_or_path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Policy":
        """From a TOML file."""
        try:
            with Path(path).open("rb") as file:
                return cls.from_toml(file.read(MAX_FILE_BYTES + 1), str(path))
        except OSError as error:
            raise PolicyError(f"{path}: {error.strerror}") from None

    @classmethod
    def from_toml(
        cls, data: bytes | str, origin: str = "policy", *, on_mend: Callable[[str], object] = warnings.warn
    ) -> "Policy":
        """From the text of a policy file. Errors name it as `origin`.

        A setting that only earlier releases accepted keeps its meaning, and `on_mend` is told of it.
        """
        try:
            if len(data) > MAX_FILE_BYTES:
                raise PolicyError("too large for a policy file (the limit is 1 MB)")
            text = data if isinstance(data, str) else data.decode("utf-8-sig")
            fields = _checked(tomllib.loads(text))
            for note in mend(fields):
                on_mend(f"{origin}: {note}")
            return msgspec.convert(fields, cls)
        except UnicodeDecodeError:
            raise PolicyError(f"{origin}: not UTF-8 text, which TOML requires") from None
        except (ValueError, RecursionError) as error:
            raise PolicyError(f"{origin}: {str(error).replace('`$.', '`')}") from None

    def to_toml(self) -> str:
        """The text of its policy file."""
        fields = msgspec.to_builtins(self)
        set_fields = {name: value for name, value in fields.items() if value not in (None, ())}
        for name in ("as_recorded", "recall", "keeps_compactions"):
            if not set_fields[name]:
                del set_fields[name]
        tables = {name: set_fields.pop(name, ()) for name in ("stages", "rules")}
        # One by one, since short tables would be written inline, which is hard to edit.
        sections = [f"[[{name}]]\n{_toml(table)}" for name, rows in tables.items() for table in rows]
        return "\n".join([_toml({"format": FORMAT_VERSION, **set_fields}), *sections])

    def save(self, path: str | PathLike[str]) -> None:
        """Write it as a TOML file."""
        Path(path).write_text(self.to_toml(), encoding="utf-8")

    def replace(self, **changes: Any) -> "Policy":
        """A copy with some settings changed."""
        return Policy(**structs.asdict(self) | changes)

    def sized(
        self, window: int | None = None, ratios: Ratios | str | Sequence[int] | None = None
    ) -> "Policy":
        """With another window or other ratios; None keeps the present ones."""
        return self.replace(
            window=self.window if window is None else window, ratios=self.ratios if ratios is None else ratios
        )

    def with_stage(self, stage: AnyStage) -> "Policy":
        """With one more stage, in the place where it works best. The recording keeps its compactions."""
        _check_stage(stage)
        places = list(STAGES.values())
        later = (
            i for i, other in enumerate(self.stages) if places.index(type(other)) > places.index(type(stage))
        )
        place = next(later, len(self.stages))
        return self.replace(
            stages=(*self.stages[:place], stage, *self.stages[place:]),
            as_recorded=False,
            keeps_compactions=self.keeps_compactions or self.as_recorded,
        )

    def budget(self, default_window: int) -> Budget:
        """Tokens per slot, in its own window or else the default."""
        return Budget.of(self.window or default_window, self.ratios)


def _check_stage(stage: object) -> None:
    """A subclass is refused too: a policy file, a saved state and the dashboard could not reproduce it."""
    if type(stage) not in STAGES.values():
        names = ", ".join(kind.__name__ for kind in STAGES.values())
        raise PolicyError(f"{stage!r} is not one of ctxviz's stages. Use an instance of: {names}")


def _toml(table: dict[str, Any]) -> str:
    return msgspec.toml.encode(table).decode()


def _checked(fields: dict[str, Any]) -> dict[str, Any]:
    """Accepts the short forms of ratios, and names an unknown setting more clearly than msgspec would."""
    if not fields:
        raise PolicyError("it is empty; for a policy that evicts nothing, use the preset keep-all")
    version = fields.pop("format", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise PolicyError(f"format {version!r} needs a newer ctxviz; this one reads format {FORMAT_VERSION}")
    if isinstance(fields.get("ratios"), str | list):
        fields["ratios"] = structs.asdict(Ratios.parse(fields["ratios"]))
    _check_names(fields, Policy.__struct_fields__, "the policy")
    for number, stage in enumerate(fields["stages"] if isinstance(fields.get("stages"), list) else (), 1):
        kind = STAGES.get(str(stage.get("type"))) if isinstance(stage, dict) else None
        if kind is None:
            raise PolicyError(f"stage {number} needs a type from: {', '.join(STAGES)}")
        _check_names(stage, ("type", *kind.__struct_fields__), f"stage {number} ({kind.stage_name()})")
    return fields


def _check_names(table: dict[str, Any], known: Sequence[str], where: str) -> None:
    for name in table:
        if name not in known:
            raise PolicyError(f"{where} has no setting {name!r}; its settings are {', '.join(known)}")
