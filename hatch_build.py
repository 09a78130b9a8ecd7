"""Stops an installation, with the reason, where a dependency has no wheel and cannot be compiled.

Otherwise it would end in a compiler's error, far from the cause. No requirement's marker can tell musl from
glibc, or an ARM Python on Windows from an x64 one.
"""

import shutil
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging import tags

_WITHOUT_WHEELS = {
    "musllinux": (
        ("cargo", "cc"),
        "ctxviz needs toktok-rs, which has no wheel for musl, as on Alpine. Use a system with glibc, such as "
        "the python:3-slim image, or run `apk add build-base cargo` so that it can be compiled.",
    ),
    "win_arm64": (
        ("cargo", "cmake"),
        "ctxviz needs toktok-rs, tiktoken and pyarrow, which have no wheels for Windows on ARM. "
        "Use the x64 build of Python, which Windows 11 emulates, or WSL.",
    ),
}
"""By the start of a platform's tag: the programs that compiling takes, and what to say without them."""


class PlatformCheck(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        platforms = list(tags.platform_tags())
        for start, (programs, reason) in _WITHOUT_WHEELS.items():
            if any(tag.startswith(start) for tag in platforms) and not all(map(shutil.which, programs)):
                raise SystemExit(reason)
