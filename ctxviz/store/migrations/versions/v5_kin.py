"""The ties between logs, and what must be remembered of deleted logs and ended sign-ins.

Every stored session is outdated under this release, so its ties are filled in when it is rebuilt.
"""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, ForeignKey, Text

revision = "5"
down_revision = "4"


def upgrade() -> None:
    owner = ForeignKey("ctxviz_sessions.number")
    op.create_table(
        "ctxviz_kin",
        Column("session", BigInteger, owner, primary_key=True, autoincrement=False),
        Column("tie", Text, primary_key=True),
        Column("key", BigInteger, primary_key=True, index=True),
    )
    op.create_table("ctxviz_deletions", Column("key", BigInteger, primary_key=True, autoincrement=False))
    op.create_table(
        "ctxviz_sign_outs",
        Column("key", BigInteger, primary_key=True, autoincrement=False),
        Column("until", Double, nullable=False),
    )
