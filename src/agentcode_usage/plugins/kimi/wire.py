"""Both programs call their logs `wire.jsonl`, and a folder that the user names may be either's."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import field

from agentcode_usage import Lines, LogParser, Session
from agentcode_usage.plugins.kimi.cli_log import CliLog
from agentcode_usage.plugins.kimi.code_log import CodeLog


class Wire(LogParser):
    code: CodeLog = field(default_factory=CodeLog)
    cli: CliLog = field(default_factory=CliLog)

    def parse(self, lines: Lines) -> Iterable[Session]:
        return self._parser(lines.path).parse(lines)

    def finish(self, path: Path) -> Iterable[Session]:
        return self._parser(path).finish(path)

    def _parser(self, path: Path) -> LogParser:
        return self.code if path.parent.parent.name == "agents" else self.cli
