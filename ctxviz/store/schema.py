"""The tables as this release uses them. A change needs a migration, listed in FORMAT_VERSIONS."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
)

FORMAT_VERSIONS = ("1", "2", "3", "4", "5")
"""The revisions in migrations/versions, oldest first."""
VERSION_TABLE = "ctxviz_format"
UNCOUNTED = -1

metadata = MetaData()

state = Table(
    "ctxviz_state",
    metadata,
    # Rises with every write. Raising it is also what makes writers take turns.
    Column("revision", BigInteger, nullable=False),
    # Whether the database's files may still hold a log as it was before cleaning.
    Column("has_old_bytes", Boolean, nullable=False, server_default=false()),
)

sessions = Table(
    "ctxviz_sessions",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False, unique=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("main_file", Text, nullable=False),
    Column("assumed_model", Text, nullable=False),
    # All that follows is derived from the log.
    Column("revision", BigInteger, nullable=False, index=True),
    Column("agent_id", Text, nullable=False, index=True),
    Column("title", Text, nullable=False),
    Column("project", Text, nullable=False, index=True),
    Column("format", Text, nullable=False, index=True),
    Column("model", Text, nullable=False, index=True),
    Column("started", Double, index=True),
    Column("calls", Integer, nullable=False, index=True),
    Column("cost", Double, index=True),
    Column("is_billed", Boolean, nullable=False),
    Column("peak", BigInteger, nullable=False, index=True),
    Column("is_peak_reported", Boolean, nullable=False),
    Column("hit_rate", Double, index=True),
    Column("is_hit_rate_reported", Boolean, nullable=False),
    # UNCOUNTED until a search first needs it, since counting would slow an import by a third.
    Column("findings", Integer, nullable=False, index=True),
    Column("severity", Integer, nullable=False),
    Column("search_text", Text, nullable=False),
    Column("shares_calls", Boolean, nullable=False),
    # Of the code that made the figures. See fingerprints.py.
    Column("fingerprint", Text, nullable=False, server_default="", index=True),
    # These two, and the two indexes, find other versions of a log without reading every session.
    Column("last_mark", BigInteger, nullable=False, server_default="0", index=True),
    Column("origin", BigInteger, nullable=False, server_default="0"),
    # Whether the log has only the fields that may be kept, or else why cleaning left it as it was.
    Column("is_clean", Boolean, nullable=False, server_default=false(), index=True),
    Column("left_because", Text, nullable=False, server_default=""),
    # Why the log could not be read when its figures were last due.
    Column("failure", Text, nullable=False, server_default=""),
    Index("ix_ctxviz_sessions_origin", "origin", "number"),
    Index("ix_ctxviz_sessions_size", "calls", "started", "format", "peak"),
)

_SINCE_FORMAT_1 = ("fingerprint", "last_mark", "origin", "is_clean", "left_because", "failure")
SHOWN_COLUMNS = [column for column in sessions.c if column.name not in _SINCE_FORMAT_1]
"""All that listing and loading read. Format 1 has them too, so a read-only store needs no upgrade."""
IS_WAITING = ~sessions.c.is_clean & (sessions.c.left_because == "")
"""True of the sessions that are yet to be cleaned."""


def _of_session() -> Column[int]:
    return Column("session", BigInteger, ForeignKey(sessions.c.number), primary_key=True, autoincrement=False)


# Apart from the sessions, so that a search scans narrow rows.
details = Table(
    "ctxviz_details",
    metadata,
    _of_session(),
    Column("sparkline", LargeBinary, nullable=False),
    # The `sums` of its ledger. Formats 1 to 3 had another shape, which is not read.
    Column("tallies", LargeBinary, nullable=False),
)

# The rest of its ledger.
ledgers = Table(
    "ctxviz_ledgers",
    metadata,
    _of_session(),
    *(Column(name, LargeBinary, nullable=False) for name in ("padding", "subjects", "calls", "accounts")),
)

# Its figures have one shape in every format, so they stand in for a ledger that this release cannot read.
calls = Table(
    "ctxviz_calls",
    metadata,
    _of_session(),
    Column("key", BigInteger, primary_key=True, index=True),
    Column("day", Text, nullable=False),
    Column("prompt_tokens", BigInteger, nullable=False),
    Column("cost", Double),
    Column("break_cause", Text, nullable=False),
    Column("break_tokens", BigInteger, nullable=False),
    Column("break_cost", Double),
    Column("is_shared", Boolean, nullable=False),
    Column("mark", BigInteger, nullable=False, server_default="0", index=True),
    sqlite_with_rowid=False,
)

# The log's files, which everything else is derived from.
chunks = Table(
    "ctxviz_chunks",
    metadata,
    _of_session(),
    Column("file", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),
    # It must stand before the content. See `erase_traces` in writing.py.
    Column("padding", LargeBinary, nullable=False),
    Column("name", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# The parsed session, so that opening it needs no parsing.
records = Table(
    "ctxviz_records",
    metadata,
    _of_session(),
    Column("position", Integer, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("padding", LargeBinary, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# Work that need not be done again: files that were imported, and advice. Any row can be deleted.
notes = Table(
    "ctxviz_notes",
    metadata,
    Column("key", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# See ties.py.
kin = Table(
    "ctxviz_kin",
    metadata,
    _of_session(),
    Column("tie", Text, primary_key=True),
    Column("key", BigInteger, primary_key=True, index=True),
)

deletions = Table(
    "ctxviz_deletions", metadata, Column("key", BigInteger, primary_key=True, autoincrement=False)
)

sign_outs = Table(
    "ctxviz_sign_outs",
    metadata,
    Column("key", BigInteger, primary_key=True, autoincrement=False),
    Column("until", Double, nullable=False),
)

policies = Table(
    "ctxviz_policies",
    metadata,
    Column("name", Text, primary_key=True),
    Column("toml", Text, nullable=False),
)
