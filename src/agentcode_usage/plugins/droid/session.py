"""Makes one sum of a session's two files: `ID.settings.json` with its totals, and `ID.jsonl`."""

import re
from collections.abc import Iterator
from glob import escape
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from agentcode_usage import (
    AgentcodeError,
    Count,
    FileParser,
    Instant,
    Request,
    Retraction,
    Session,
    decode_json,
    from_ms,
    holds_usage,
    unknown_format,
)
from agentcode_usage.plugins.droid.models import model_behind
from agentcode_usage.plugins.droid.transcript import Header, Transcript, read_transcript

T = TypeVar("T")
Counts = tuple[int, int, int, int]

_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[^.]*")  # A sync tool's conflict copy has a longer name.
_NO_TITLE = re.compile(r"New Session$|<system-reminder>")
_REPEATS = ("inclusiveTokenUsage", "childInclusiveTokenUsageBySessionId", "lastCallTokenUsage")


class Usage(Struct, rename="camel", gc=False):
    input_tokens: Count = 0
    """This is without the cached tokens."""
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_creation_tokens: Count = 0


class Settings(Struct, rename="camel"):
    model: str | None = None
    """This is only the last one."""
    token_usage: Usage | None = None
    provider_lock_timestamp: Instant | None = None
    """The time of the first request. A fork inherits it."""
    tags: list[Any] | None = None

    @property
    def counts(self) -> Counts:
        usage = self.token_usage or Usage()
        return usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_creation_tokens


class SessionFiles(FileParser):
    """Reads both files whenever either has changed."""

    inherited: Counts | None = None
    """What a compaction's new session took over. It is remembered, because the old session may be deleted."""
    is_inherited_final: bool = False
    """The old session's last total may be saved late, but not later than the new session's first message."""

    def parse(self, path: Path) -> Iterator[Session]:
        id, is_transcript = _ID.findall(path.name)[0], path.suffix == ".jsonl"
        transcript = read_transcript(path if is_transcript else path.with_name(f"{id}.jsonl"))
        try:
            settings = _read_settings(path.with_name(f"{id}.settings.json") if is_transcript else path)
        except (ValueError, AgentcodeError):
            if not is_transcript:
                raise
            settings = Settings()  # That is the other file's gap, and ends when that file changes.
        header, times = transcript.header or Header(), (settings.provider_lock_timestamp, transcript.first_at)
        title = header.session_title or header.title
        session = Session(
            id,
            title=None if _NO_TITLE.match(title or "") else title,
            directory=header.cwd,
            parent=header.calling_session_id,
            started_at=min(filter(None, times), default=None),
            labels={"entry": "exec" if {"name": "exec"} in (settings.tags or ()) else None},
        )
        if is_transcript and transcript.has_damaged_start:
            session.gaps.append("its first lines cannot be read, so its total may include that of an earlier session")
        self._add_sum(session, settings, transcript, path)
        yield session
        if transcript.compacted and any(settings.counts) and not self.inherited:
            self.is_inherited_final = True  # The retraction also holds if that session turns up after all.
            # The total stayed whole, and so includes what an earlier scan saw of the session that is gone.
            yield Session(transcript.compacted, retractions=[Retraction()])

    def _add_sum(self, session: Session, settings: Settings, transcript: Transcript, path: Path) -> None:
        key: tuple[str, ...] = (session.id,)
        counts = list(settings.counts)
        if parent := transcript.compacted:
            # Until this session's first lines were written, its whole total passed for its own.
            session.retractions.append(Retraction(key=key))
            key = (session.id, parent)
            if not self.is_inherited_final:
                self.inherited = _totals_of(parent, path) or self.inherited
                self.is_inherited_final = bool(self.inherited and transcript.last_at)
            if self.inherited:
                counts = [max(own - theirs, 0) for own, theirs in zip(counts, self.inherited, strict=True)]
        if not any(counts) and not transcript.models:
            return
        times = (transcript.last_at, settings.provider_lock_timestamp)
        at = max(filter(None, times), default=None) or from_ms(path.stat().st_mtime_ns // 10**6)
        # The totals are written before the answer is, so for a moment only the settings name the first model.
        labels = transcript.models or ({settings.model} if transcript.last_at else set())
        model = _only({model_behind(label, path) for label in labels})
        total = Request(
            key, at, model, None, None, None, None, is_sum=True, labels={"effort": _only(transcript.efforts)}
        )
        if any(counts):  # Otherwise there are answers without counts, as behind some gateways.
            total.input, total.output, total.cache_read, total.cache_write = counts
        session.requests.append(total)


def _read_settings(path: Path) -> Settings:
    if not path.is_file():
        return Settings()
    raw = path.read_bytes()
    settings = decode_json(raw, Settings)
    if not any(settings.counts):
        fields = decode_json(raw, dict)
        repeats = _REPEATS if settings.token_usage else ()
        if holds_usage({name: value for name, value in fields.items() if name not in repeats}):
            raise AgentcodeError(unknown_format("it has token counts under unknown names"))
    return settings


def _totals_of(session: str, near: Path) -> Counts | None:
    """The session may have run in another directory, and so lie in another folder."""
    name = f"{session}.settings.json"
    if (path := near.parent / name).is_file():
        return _read_settings(path).counts
    sessions = next((folder for folder in near.parents if folder.name == "sessions"), near.parent)
    return next((_read_settings(path).counts for path in sessions.rglob(escape(name))), None)


def _only(values: set[T | None]) -> T | None:
    return next(iter(values)) if len(values) == 1 else None
