"""Ledgers, from which any period is summed, and notes of work that need not be done again.

A session has no ledger until it is rebuilt, and its rows of calls stand in. From here on a log's files may be
packed with zstd, and its findings may be yet to count.
"""

from alembic import op
from sqlalchemy import BigInteger, Column, ForeignKey, LargeBinary, Text

revision = "4"
down_revision = "3"


def upgrade() -> None:
    owner = ForeignKey("ctxviz_sessions.number")
    op.create_table(
        "ctxviz_ledgers",
        Column("session", BigInteger, owner, primary_key=True, autoincrement=False),
        *(Column(name, LargeBinary, nullable=False) for name in ("padding", "subjects", "calls", "accounts")),
    )
    op.create_table(
        "ctxviz_notes", Column("key", Text, primary_key=True), Column("data", LargeBinary, nullable=False)
    )
