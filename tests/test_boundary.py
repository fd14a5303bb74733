"""What a public call returns is public, and has one way to JSON."""

import inspect
import json
import sys
from functools import cached_property
from typing import get_args, get_type_hints

import pytest

import agentcode_usage
from agentcode_usage import Gap, Host, Session
from tests.history.logs import NOON, host_with, request

PUBLIC = {name: getattr(agentcode_usage, name) for name in agentcode_usage.__all__}
CLASSES = [each for each in PUBLIC.values() if isinstance(each, type)]


def ours_within(hint):
    if isinstance(hint, type) and hint.__module__.startswith("agentcode_usage"):
        yield hint
    for part in hint if isinstance(hint, list) else get_args(hint):
        yield from ours_within(part)


def handed_out_by(cls):
    """The type of each public field and property, and of what each public method returns."""
    hints = PUBLIC | vars(sys.modules[cls.__module__])
    yield from (hint for name, hint in get_type_hints(cls, localns=hints).items() if not name.startswith("_"))
    for name, member in inspect.getmembers_static(cls):
        function = member.fget if isinstance(member, property) else member
        function = member.func if isinstance(member, cached_property) else function
        if not name.startswith("_") and inspect.isfunction(function) and function.__module__.startswith("agentcode"):
            returned = function.__annotations__["return"]
            yield eval(returned, function.__globals__, PUBLIC) if isinstance(returned, str) else returned


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)
def test_a_public_type_hands_out_only_public_types(cls):
    assert {kind.__name__ for hint in handed_out_by(cls) for kind in ours_within(hint) if kind not in CLASSES} == set()


def test_the_parts_of_a_host_have_public_types():
    access = Host().access
    parts = [value for owner in (access, access.gate) for name, value in vars(owner).items() if name[0] != "_"]
    assert [kind for part in parts for kind in ours_within(type(part)) if kind not in CLASSES] == []


def test_every_result_goes_to_json():
    helper = Session("helper", [request("2", cost_usd=0.25)], parent="s", gaps=["a line is torn"])
    host = host_with(Session("s", [request()], directory="/srv/shop", started_at=NOON), helper)
    new = host.access.agents.add("lead", harness="acme", budget_usd="2.50", directory="/srv")
    report, [session], [spending] = host.report("agent"), host.sessions(), host.spending()
    results = [
        *(report, report.totals, report.rows[0], report.gaps[0], host.overview(days=None), spending),
        *(session, session.requests[0], session.subagents[0], host.prices.of("claude-sonnet-4-5")),
        *(new, new.caller, spending.agent, next(host.access.trail.events()), host.access.call(new.caller, "none")),
        *(host.quota.read(), host.plugins.describe()[0]),
    ]
    for result in results:
        assert json.loads(json.dumps(result.to_dict())) == result.to_dict()
    assert report.to_dict()["totals"]["recorded_usd"] == 0.25
    assert spending.to_dict()["agent"]["budget_usd"] == 2.5
    assert session.to_dict()["started_at"] == "2026-12-15T12:00:00Z"


def test_a_gap_is_a_value_and_in_json_a_sentence():
    report = host_with(Session("s", [request()], gaps=["a line is torn"])).report()
    [gap] = report.gaps
    assert isinstance(gap, Gap)
    assert (gap.harness, gap.reasons, gap.path) == ("acme", ("a line is torn",), None)
    assert report.to_dict()["gaps"] == [str(gap)] == ["acme: a line is torn"]
