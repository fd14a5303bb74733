"""A plugin takes a figure back, and the result is the same in whichever order the ledger learns of things."""

import io
from datetime import timedelta
from itertools import permutations

import pytest

from agentcode_usage import Files, Retraction, Session
from tests.history.logs import NOON, host_with, request

HOUR = timedelta(hours=1)


def scanned(home, *sessions):
    host = host_with(*sessions, home=home)
    host.history.scan()
    return host


def outputs(host):
    return sorted(each.output for session in host.sessions() for each in session.requests)


def hourly(session, *counts):
    return Session(session, [request(f"{session} {n}", at=NOON + i * HOUR, output=n) for i, n in enumerate(counts)])


@pytest.mark.parametrize(
    ("retraction", "left"),
    [
        (Retraction(key="s 2"), [1, 3, 4, 9]),
        (Retraction(key="other 9"), [1, 2, 3, 4, 9]),
        (Retraction(since=NOON + HOUR, until=NOON + 2 * HOUR), [1, 4, 9]),
        (Retraction(until=NOON), [2, 3, 4, 9]),
        (Retraction(), [9]),
    ],
)
def test_a_retraction_holds_before_after_and_with_its_records(tmp_path, retraction, left):
    parts = [hourly("s", 1, 2, 3, 4), hourly("other", 9)], [Session("s", retractions=[retraction])]
    at_once = scanned(tmp_path / "at once", *parts[0], *parts[1])
    assert outputs(at_once) == left
    assert at_once.report().totals.output == sum(left)
    for number, order in enumerate(permutations(parts)):
        for sessions in order:
            host = scanned(tmp_path / str(number), *sessions)
        assert list(host.history.export()) == list(at_once.history.export())
        assert host.report().totals == at_once.report().totals


def test_an_import_brings_retractions_and_does_not_undo_them(tmp_path):
    old = b"".join(scanned(tmp_path / "old", hourly("s", 1, 2)).history.export())
    new = b"".join(scanned(tmp_path / "new", Session("s", retractions=[Retraction(key="s 1")])).history.export())
    for number, order in enumerate(permutations([old, new])):
        host = scanned(tmp_path / str(number))
        for export in order:
            host.history.import_(io.BytesIO(export))
        assert outputs(host) == [2]


def test_the_growth_of_a_forgotten_sum_is_taken_back_with_it(home):
    scanned(home, Session("s", [request("sum", output=5, is_sum=True)])).history.forget("s")
    assert outputs(scanned(home, Session("s", [request("sum", at=NOON + HOUR, output=8, is_sum=True)]))) == [3]
    assert outputs(scanned(home, Session("s", retractions=[Retraction(key="sum")]))) == []


def test_a_retraction_with_a_key_and_a_span_is_refused(home):
    host = scanned(home, Session("s", retractions=[Retraction(key="s 1", until=NOON)]))
    assert "a key or a span of time, and not both" in str(host.report().gaps)


@pytest.mark.parametrize(("guess", "real"), [("gpt-5.4", "fast"), ("fast", "gpt-5.4")])
def test_a_provisional_model_gives_way_in_either_order(tmp_path, guess, real):
    records = request("1", model=guess, is_provisional=True), request("1", model=real)
    export = b"".join(scanned(tmp_path / "guess", Session("s", [records[0]])).history.export())
    for number, order in enumerate(permutations(records)):
        for record in order:
            host = scanned(tmp_path / str(number), Session("s", [record]))
        host.history.import_(io.BytesIO(export))
        assert [(row.model, row.requests) for row in host.report("model").rows] == [(real, 1)]


def test_an_excluded_file_is_neither_read_nor_looked_into(home):
    (home / "logs").mkdir()
    for name in ("1.json", "1.trace.json"):
        (home / "logs" / name).write_text('{"input_tokens": 5}')
    places, opened = [home / "logs"], []
    source = Files(
        places=places, names=["*.json"], exclude=["*.trace.*"], watch=places, parse=lambda p: opened.append(p) or ()
    )
    assert scanned(home, source).report().gaps == []
    assert [path.name for path in opened] == ["1.json"]
