"""What the Acme harness spent, from its logs: one file for each session, which starts with a header."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from agentcode_usage import Count, Environment, Instant, JsonLines, Lines, LogParser, Request, Session, hookimpl


class Tokens(Struct):
    prompt: Count  # with the cached tokens
    completion: Count
    cached: Count = 0


class Line(Struct):
    type: str
    id: str
    time: Instant
    cwd: str | None = None
    model: str | None = None
    tokens: Tokens | None = None
    ticket: str | None = None


class Log(LogParser):
    """Fields are saved between scans, so the header is remembered when only a new answer is read."""

    header: Line | None = None

    def parse(self, lines: Lines) -> Iterator[Session]:
        requests = []
        for line in lines.decode(Line):
            if line.type == "session":
                self.header = self.header or line
            elif line.tokens and not self.header:
                lines.reject("an answer before the header")
            elif tokens := line.tokens:
                fresh = tokens.prompt - tokens.cached
                request = Request(line.id, line.time, line.model, fresh, tokens.completion, tokens.cached)
                request.labels = {"ticket": line.ticket}  # this is all that `report --by ticket` needs
                requests.append(request)
            else:
                lines.skip_unknown(line.type)  # a gap, if a later Acme logs its counts under another name
        if self.header:
            yield Session(self.header.id, requests, directory=self.header.cwd, started_at=self.header.time)


@hookimpl
def usage(environment: Environment, locations: list[Path]) -> JsonLines:
    folder = environment.path("ACME_HOME") or environment.home / ".acme"
    return JsonLines(places=[folder / "sessions", *locations], names=["*.jsonl"], variables=["ACME_HOME"], parser=Log)
