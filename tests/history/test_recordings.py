"""Every recorded home gives what its mock served, however and whenever it is read."""

import io
import json
from collections import Counter
from importlib.metadata import entry_points

import pytest

from agentcode_usage import REPORT_KEYS, Host
from agentcode_usage.testing import check_appends
from tests.history.recordings import scenarios

PLUGINS = {entry.name: entry.load() for entry in entry_points(group="agentcode")}
COUNTS = ("input", "output", "cache_read", "cache_write")


def of(harness):
    return [name for name in scenarios() if name.startswith(f"{harness}/")]


def exported(host):
    host.history.scan()
    return b"".join(host.history.export())


@pytest.mark.parametrize("name", scenarios())
def test_the_requests_are_those_that_the_mock_served(recording, name):
    truth = recording(name)
    host = Host()
    report = host.report()
    assert report.gaps == []
    assert {*host.labels(scan=False)} <= {*REPORT_KEYS}  # so a misspelt key can be refused before a scan
    expected = {count: truth["totals"][count] for count in COUNTS}
    if name in ("goose/legacy-jsonl", "goose/old-schema"):  # These versions did not store the cache apart.
        expected |= {"cache_read": None, "cache_write": None}
    assert {count: getattr(report.totals, count) for count in COUNTS} == expected
    served = [r for r in truth["requests"] if not r.get("summed") and r.get("source") != "ledger"]
    found = [r for session in host.sessions() for r in session.requests if not r.is_sum]
    assert report.totals.requests == len(served)
    assert Counter((r.model, r.input, r.output, r.cache_read, r.cache_write) for r in found) == Counter(
        (r["model"], *(r[count] for count in COUNTS)) for r in served
    )
    for window in truth.get("windows", []):
        assert host.report(since=window["since"]).totals.output == window["totals"]["output"]


@pytest.mark.parametrize("name", scenarios())
def test_any_cutting_into_appends_in_any_file_order_gives_the_result_of_one_scan(recording, home, name):
    env = {variable: value.replace("$HOME", "~") for variable, value in recording(name).get("env", {}).items()}
    host = Host()
    host.history.scan()
    # The other plugins have nothing to read here, and would cost a thread each in every scan.
    readers = {place.harness for place in host.history.places if place.exists}
    check_appends({harness: PLUGINS[harness] for harness in readers}, cuts=3, sample=home, env=env)


@pytest.mark.parametrize("name", [name for name in scenarios() if "fork" in name or "legacy" in name])
def test_an_export_restores_the_whole_ledger_on_a_machine_without_the_logs(recording, tmp_path, name):
    recording(name)
    here, there = Host(), Host(home=tmp_path / "elsewhere")
    export = exported(here)
    records = sum(json.loads(line)["type"] in ("request", "sum", "duplicate") for line in export.splitlines())
    assert there.history.import_(io.BytesIO(export)) == records
    assert there.history.import_(io.BytesIO(export)) == 0
    assert exported(there) == export
    assert there.sessions() == here.sessions()


@pytest.mark.parametrize("name", of("claude"))
def test_claude_requests_belong_to_the_session_that_made_them(recording, name):
    truth = recording(name)
    found = {(r.input, r.output, r.cache_read): (s.id, r) for s in Host().sessions() for r in s.requests}
    for served, details in zip(truth["requests"], truth["details"], strict=True):
        session, request = found[served["input"], served["output"], served["cache_read"]]
        assert details["session"] in (None, session)
        assert request.cache_write_1h == served["cache_write_1h"]
        assert "output_served" in details or "cut_off" in details or not request.is_lower_bound


def test_an_output_that_was_never_final_makes_totals_partial(recording):
    truth = recording("claude/v2.1.50-placeholder")
    totals = Host().report().totals
    assert totals.incomplete_requests == sum("output_served" in details for details in truth["details"]) > 0
    assert totals.partial


def test_the_estimate_equals_claude_codes_own_for_fast_mode_region_and_searches(recording, home):
    recording("claude/price-modifiers")
    states = [json.loads(line) for path in home.rglob("*.jsonl") for line in path.read_bytes().splitlines()]
    own = {line["sessionId"]: line["totalCostUSD"] for line in states if line["type"] == "cost-state"}
    assert float(Host().report().totals.cost_usd) == pytest.approx(sum(own.values()), abs=1e-9)


@pytest.mark.parametrize("name", of("codex"))
def test_codex_tiers_and_titles_are_as_logged(recording, name):
    truth = recording(name)
    sessions = Host().sessions()
    tiers = truth.get("service_tiers", [None] * len(truth["requests"]))
    assert Counter((r.output, r.mode) for session in sessions for r in session.requests) == Counter(
        (served["output"], tier) for served, tier in zip(truth["requests"], tiers, strict=True)
    )
    assert truth.get("titles", {}).items() <= {session.id: session.title for session in sessions}.items()


@pytest.mark.parametrize(
    "name", ["claude/workflow", "codex/v145-subagents-nested", "codex/v125-subagents", "codex/review"]
)
def test_subagents_count_into_their_parents_session(recording, name):
    truth = recording(name)
    (session,) = Host().sessions()
    assert session.totals.output == truth["totals"]["output"]
    assert 0 < sum(subagent.totals.output for subagent in session.subagents) < session.totals.output
    assert all(subagent.title for subagent in session.subagents)
