from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from agentcode_usage import Host
from agentcode_usage.demo.histories import (
    ClaudeSession,
    CodexSession,
    GooseSession,
    History,
    LegacyCodexSession,
    PiDurableSession,
    PiSession,
    Shape,
    Totals,
)

WRITERS = [ClaudeSession, CodexSession, LegacyCodexSession, GooseSession, PiSession, PiDurableSession]


def write(home, writer, **options):
    history = History(home, **options)
    for _ in range(3):
        history.add(Shape(writers={writer: 1}, requests=12, subagents=1, forks=1, instructions=100, tool_output=100))
    return history


def reported(home, **options):
    with Host(home=home) as host:
        report = host.report(**options)
    assert not report.gaps
    assert not report.unpriced_models
    return msgspec.convert(report.totals, Totals, from_attributes=True)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_report_equals_the_truth_before_and_after_appends(home, writer):
    history = write(home, writer)
    before = history.totals
    assert reported(home) == before

    appended = sum((session.append(5) for session in history.sessions), Totals())

    assert appended.requests == 5 * 9
    assert reported(home) == before + appended == history.totals


@pytest.mark.parametrize("writer", WRITERS)
def test_requests_fall_within_the_span(home, writer):
    end = datetime(2026, 7, 1, tzinfo=UTC)
    history = write(home, writer, end=end, span=timedelta(minutes=1))

    assert reported(home, since=end - timedelta(days=1), until=end) == history.totals


def test_the_seed_decides_every_byte(tmp_path):
    def logs(name, seed):
        return [session.path.read_bytes() for session in write(tmp_path / name, ClaudeSession, seed=seed).sessions]

    assert logs("first", seed=1) == logs("again", seed=1) != logs("other", seed=2)
