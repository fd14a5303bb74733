"""Versioned databases behind one small interface, so that the SQL above it is written once."""

from agentcode_usage.storage.database import Connection, Database, Schema
from agentcode_usage.storage.sqlite import SqliteDatabase

__all__ = ["Connection", "Database", "Schema", "SqliteDatabase"]
