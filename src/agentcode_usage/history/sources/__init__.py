"""Ready ways to read a harness's files. The host finds them, notices changes, and resumes."""

from agentcode_usage.history.sources.base import Files, Source
from agentcode_usage.history.sources.json_lines import JsonLines, LogParser
from agentcode_usage.history.sources.lines import Lines, decode_json
from agentcode_usage.history.sources.sqlite import DatabaseParser, Sqlite

__all__ = ["DatabaseParser", "Files", "JsonLines", "Lines", "LogParser", "Source", "Sqlite", "decode_json"]
