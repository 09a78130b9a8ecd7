"""Tells whether what the store derived from a log was made by this very code."""

import hashlib
import os
import sys
from importlib.metadata import version
from pathlib import Path

LIBRARIES = ("bc-detect-secrets", "genai-prices", "msgspec", "numpy", "pillow", "tiktoken", "toktok-rs")
"""Those that parsing, sizing, pricing and the findings use."""
_FOLDERS_THAT_DERIVE_NOTHING = ("cli", "report", "tune", "ui")


def hash_of_code(package: Path) -> str:
    """Of the package's source and data files, and the versions of Python and the libraries."""
    digest = hashlib.sha256(repr([sys.version_info[:2], *map(version, LIBRARIES)]).encode())
    for file in sorted(file for kind in ("py", "json", "txt") for file in package.glob(f"*/**/*.{kind}")):
        name = file.relative_to(package)
        if name.parts[0] not in _FOLDERS_THAT_DERIVE_NOTHING:
            digest.update(b"%b\0%b\0" % (name.as_posix().encode(), file.read_bytes()))
    return digest.hexdigest()[:16]


# Taken at import, since an upgrade may replace the files while a dashboard still runs the old code.
_CODE_HASH = hash_of_code(Path(__file__).parents[1])


def fingerprint() -> str:
    """Changes whenever the same log could give another record or other figures."""
    return f"{_CODE_HASH}:{os.environ.get('CTXVIZ_ENCODING', '')}"
