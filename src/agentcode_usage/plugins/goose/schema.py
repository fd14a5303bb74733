"""One way to query every version of goose's database. What a version lacks reads as NULL, or as an empty table."""

from sqlite3 import Connection

from agentcode_usage import AgentcodeError, unknown_format

COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cost")
SUMS = tuple(f"accumulated_{name}" for name in COUNTS)

NEVER = 10**10

_OPTIONAL = (
    "name",
    "user_set_name",
    "description",
    "working_dir",
    "provider_name",
    "model_config_json",
    "parent_session_id",
    "session_type",
    "recipe_json",
)


class Schema:
    """Looks at the tables themselves, not at the version: an older goose also writes into a newer database."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        if not self._columns("sessions") >= {"id", "created_at", "updated_at", *SUMS[:2]}:
            raise AgentcodeError(unknown_format("it has no table of goose sessions in a known shape"))
        self.sessions = self._table("sessions", ("id", "created_at", "updated_at"), (*_OPTIONAL, *SUMS))
        self.ledger = self._table(
            "usage_ledger", ("id", "session_id", "created_timestamp", "model", "cost_source", *COUNTS)
        )
        self.messages = self._table(
            "messages",
            ("id", "session_id", "role", "content_json", "created_timestamp"),
            ("message_id", "metadata_json"),
        )
        steps = self._table("schema_version", ("version",), ("applied_at",))
        self.versions: list[tuple[int, int]] = db.execute(
            f"SELECT 0 + version, 0 + strftime('%s', applied_at) AS at FROM {steps} WHERE version AND at ORDER BY 1"
        ).fetchall()
        self.providers_since, self.costs_since, self.ledger_since = (
            min((at for step, at in self.versions if step >= version), default=NEVER) for version in (6, 13, 15)
        )

    def _columns(self, table: str) -> set[str]:
        return {column[1] for column in self._db.execute(f"PRAGMA table_info({table})")}

    def _table(self, name: str, required: tuple[str, ...], optional: tuple[str, ...] = ()) -> str:
        present = self._columns(name)
        if present and (missing := set(required) - present):
            raise AgentcodeError(unknown_format(f"its table {name} has no column {min(missing)}"))
        columns = ", ".join(column if column in present else f"NULL AS {column}" for column in required + optional)
        return f"(SELECT {columns} FROM {name})" if present else f"(SELECT {columns} WHERE 0)"
