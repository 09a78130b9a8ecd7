"""Where the supported agents keep their logs."""

import os
from pathlib import Path

from platformdirs import user_config_path

_EDITORS = ("Code", "Code - Insiders", "VSCodium", "Cursor")
_IN_AN_EDITOR = (
    "workspaceStorage/*/chatSessions",
    "globalStorage/emptyWindowChatSessions",
    "globalStorage/saoudrizwan.claude-dev/tasks",
    "globalStorage/rooveterinaryinc.roo-cline/tasks",
    "globalStorage/kilocode.kilo-code/tasks",
)


def discover() -> list[Path]:
    """The supported agents' usual log folders and files, if they exist. Nothing in them is read."""
    home = Path.home()
    pi = _moved("PI_CODING_AGENT_DIR", home / ".pi/agent")
    openhands = _moved("OPENHANDS_PERSISTENCE_DIR", home / ".openhands")
    codex = _moved("CODEX_HOME", home / ".codex")
    gemini = _moved("GEMINI_CLI_HOME", home)
    opencode = _moved("XDG_DATA_HOME", home / ".local/share") / "opencode"
    folders = [
        *(folder / "projects" for folder in _claude_homes(home)),
        codex / "sessions",
        codex / "archived_sessions",
        *sorted(gemini.glob(".gemini/tmp/*/chats")),
        *sorted(gemini.glob(".cache/.gemini/tmp/*/chats")),
        opencode / _moved("OPENCODE_DB", Path("opencode.db")),
        *sorted(opencode.glob("opencode-*.db")),
        _moved("COPILOT_HOME", home / ".copilot") / "session-state",
        _moved("PI_CODING_AGENT_SESSION_DIR", pi / "sessions"),
        _moved("OPENHANDS_CONVERSATIONS_DIR", openhands / "conversations"),
        _moved("MSWEA_GLOBAL_CONFIG_DIR", user_config_path("mini-swe-agent")) / "last_mini_run.traj.json",
        *_editor_logs(home),
    ]
    # Unlike Path.exists, this does not raise for a folder that may not be entered.
    found: dict[Path, Path] = {}
    for folder in filter(os.path.exists, folders):
        found.setdefault(folder.resolve(), folder)
    return list(found.values())


def _editor_logs(home: Path) -> list[Path]:
    """The folders of editors and their agents, without the settings and indexes beside them."""
    users = [user_config_path(name, False, roaming=True) / "User" for name in _EDITORS]
    patterns = [
        *((user, pattern) for user in users for pattern in _IN_AN_EDITOR),
        (home / ".cursor", "projects/*/agent-transcripts"),
        (_moved("QWEN_RUNTIME_DIR", _moved("QWEN_HOME", home / ".qwen")), "projects/*/chats"),
        (_moved("KIMI_CODE_HOME", home / ".kimi-code"), "sessions/*/*/agents"),
        (_moved("KIMI_SHARE_DIR", home / ".kimi"), "sessions"),
        (_moved("XDG_DATA_HOME", home / ".local/share"), "amp/threads"),
    ]
    return [path for folder, pattern in patterns for path in sorted(folder.glob(pattern))]


def _claude_homes(home: Path) -> list[Path]:
    usual = [home / ".claude", _moved("XDG_CONFIG_HOME", home / ".config") / "claude"]
    return [_moved("CLAUDE_CONFIG_DIR", folder) for folder in usual]


def _moved(variable: str, usual: Path) -> Path:
    return Path(os.environ.get(variable) or usual).expanduser()
