"""The table of log formats.

A reader is a module with `matches(record) -> bool`, which is tried on a file's first records, and
`read(file)`, which returns a `SessionDraft`, or yields it again each time that the log has grown.
It may add `is_part(record) -> bool` for files that normally belong to another file's session: those
are read alone only if no other file has claimed them. If a part names the file that it belongs to,
`lineage(record)` gives a file's own id and its parent's. See docs/adding-a-reader.md.
"""

FORMATS = {
    "qwen-code": "ctxviz.readers.formats.qwen_code",
    "claude-code": "ctxviz.readers.formats.claude_code",
    "codex": "ctxviz.readers.formats.codex",
    "ctxviz": "ctxviz.readers.formats.native",
    "ctxviz-calls": "ctxviz.readers.formats.call_log",
    "gemini-cli": "ctxviz.readers.formats.gemini_cli",
    "opencode": "ctxviz.readers.formats.opencode",
    "pi": "ctxviz.readers.formats.pi",
    "copilot-cli": "ctxviz.readers.formats.copilot_cli",
    "vscode-chat": "ctxviz.readers.formats.vscode_chat",
    "cursor": "ctxviz.readers.formats.cursor",
    "cline": "ctxviz.readers.formats.cline",
    "kimi-code": "ctxviz.readers.formats.kimi.code",
    "kimi-cli": "ctxviz.readers.formats.kimi.cli",
    "amp": "ctxviz.readers.formats.amp",
    "codex-exec": "ctxviz.readers.formats.codex_exec",
    "adk": "ctxviz.readers.formats.adk",
    "pydantic-ai": "ctxviz.readers.formats.pydantic_ai",
    "openai-agents": "ctxviz.readers.formats.openai_agents",
    "inspect": "ctxviz.readers.formats.inspect_ai",
    "atif": "ctxviz.readers.formats.atif",
    "swe-agent": "ctxviz.readers.formats.swe_agent",
    "mini-swe-agent": "ctxviz.readers.formats.mini_swe_agent",
    "openhands": "ctxviz.readers.formats.openhands.classic",
    "openhands-sdk": "ctxviz.readers.formats.openhands.sdk",
    "openhands-completions": "ctxviz.readers.formats.openhands.completions",
    "bedrock": "ctxviz.readers.formats.bedrock",
    "har": "ctxviz.readers.formats.har",
    "claude-tap": "ctxviz.readers.formats.claude_tap",
    "claude-trace": "ctxviz.readers.formats.claude_trace",
    "otel": "ctxviz.readers.formats.otel",
    "langfuse": "ctxviz.readers.formats.langfuse",
    "langsmith": "ctxviz.readers.formats.langsmith",
    "langchain": "ctxviz.readers.formats.langchain",
    "api-pairs": "ctxviz.readers.formats.api_pairs",
    "messages": "ctxviz.readers.formats.messages",
}
"""Tried in this order, so the most general shapes come last."""

FOLDER_FORMATS = {"cline", "kimi-cli", "openhands-completions", "openhands-sdk"}
"""Formats that may spread a session over several files, so that their folder stands for it."""

FOLDER_FILES = {"api_conversation_history.json", "ui_messages.json"}
"""Documents that are known by name to be in such a format, so that a large one need not be parsed."""

FINDS_ITS_PARTS = {"claude-code", "gemini-cli"}
"""Formats whose main file brings in the parts with its `sessionId`, and a folder named after it."""
