"""What is particular to Factory Droid: one total for each session, which a compaction passes on."""

import pytest

from agentcode_usage import Host
from tests.history.arrivals import outputs, outputs_by, scan_without, write

AT = "2026-12-01T12:00:00.000Z"
FOLDER = ".factory/sessions/-shop"


def save(folder, id, output, *models, compacted=None, **header):
    lines = [{"type": "session_start", "id": id, "parent": compacted, **header}]
    lines += [{"type": "compaction_state"}] if compacted else []
    for model in models or ["gpt-4.1"]:
        lines.append({"type": "message", "timestamp": AT, "message": {"role": "assistant", "modelId": model}})
    write(folder / f"{id}.jsonl", *lines)
    write(folder / f"{id}.settings.json", {"tokenUsage": {"inputTokens": output, "outputTokens": output}})


def delete(folder, id):
    for path in folder.glob(f"{id}.*"):
        path.unlink()


@pytest.mark.parametrize(
    ("platform", "folder", "env", "location"),
    [
        *((platform, FOLDER, {}, None) for platform in ("darwin", "win32")),
        ("linux", ".factory/sessions", {}, None),
        ("linux", f"b/{FOLDER}", {"FACTORY_HOME_OVERRIDE": "~/b"}, None),
        *(("linux", f"b/{FOLDER}", {}, f"b/{path}") for path in ("", ".factory", FOLDER)),
    ],
)
def test_sessions_are_found(home, configure, platform, folder, env, location):
    save(home / folder, "s", 5)
    if location:
        configure(f'[locations]\ndroid = ["~/{location}"]')
    report = Host(home=home, env=env, platform=platform).report()
    assert (report.totals.output, report.gaps) == (5, [])


@pytest.mark.parametrize("late", ["52cf*.jsonl", "52cf*.settings.json", "52cf*", "dde3*.jsonl"])
def test_a_compactions_session_counts_only_what_it_added(recording, home, late):
    recording("droid/compaction")
    scan_without(home, late)
    assert outputs() == {"dde3": 1273, "52cf": 903}


def test_what_was_subtracted_is_kept_when_the_earlier_sessions_are_deleted(home):
    folder = home / FOLDER
    save(home / ".factory/sessions/-blog", "a", 1)
    save(folder, "b", 21, compacted="a")
    save(folder, "c", 321, compacted="b")
    assert outputs() == {"a": 1, "b": 20, "c": 300}
    delete(home / ".factory/sessions/-blog", "a")
    delete(folder, "b")
    save(folder, "c", 4321, compacted="b", title="Renamed")
    assert outputs() == {"a": 1, "b": 20, "c": 4300}


def test_an_earlier_session_that_goes_on_takes_nothing_from_the_later_one(home):
    save(home / FOLDER, "a", 1)
    save(home / FOLDER, "b", 21, compacted="a")
    Host().history.scan()
    save(home / FOLDER, "a", 5)
    save(home / FOLDER, "b", 321, compacted="a")
    assert outputs() == {"a": 5, "b": 320}


def test_a_session_that_is_compacted_and_deleted_between_scans_counts_once(home):
    save(home / FOLDER, "a", 1)
    assert outputs() == {"a": 1}
    delete(home / FOLDER, "a")
    save(home / FOLDER, "b", 321, compacted="a")
    assert outputs() == {"b": 321}


def test_a_total_is_dated_by_its_last_message_and_a_fork_starts_at_zero(recording):
    recording("droid/fork")
    assert Host().report(since="2026-11-04", tz="UTC").totals.output == 1006


@pytest.mark.parametrize(
    ("labels", "model"),
    [
        (["custom:My-Sonnet-0"], "claude-sonnet-4-5"),
        (["custom:My-Sonnet-1"], "claude-sonnet-4-5"),
        (["custom:Twin-2"], "gpt-5.4"),
        (["custom:gpt-5.4", "gpt-5.4"], "gpt-5.4"),
        (["custom:Removed-0"], None),
        (["custom:My-Sonnet-0", "gpt-4.1"], None),
    ],
)
def test_the_model_is_named_only_where_it_is_certain_and_no_key_is_stored(home, labels, model):
    names = {"claude-sonnet-4-5": "My Sonnet", "gpt-4.1": "Twin", "gpt-5.4": "Twin"}
    models = [{"model": model, "displayName": name, "apiKey": "made-up-key"} for model, name in names.items()]
    write(home / ".factory/settings.json", {"customModels": models})
    save(home / FOLDER, "s", 5, *labels)
    host = Host()
    assert [request.model for session in host.sessions() for request in session.requests] == [model]
    assert not any(b"made-up-key" in path.read_bytes() for path in host.environment.data_folder.glob("ledger*"))


def test_a_subagent_counts_into_its_parent(home):
    save(home / FOLDER, "a", 1, title="Task: one", sessionTitle="Cart")
    save(home / FOLDER, "b", 20, callingSessionId="a")
    (session,) = Host().sessions()
    assert (session.title, session.totals.output, session.subagents[0].totals.output) == ("Cart", 21, 20)


def test_answers_without_counts_make_totals_partial(home):
    save(home / FOLDER, "s", 0)
    totals = Host().report().totals
    assert (totals.output, totals.partial) == (None, True)


@pytest.mark.parametrize("settings", [{"usage": {"inputTokens": 7}}, {"tokenUsage": {"promptTokens": 7}}])
def test_a_changed_format_is_noticed(home, settings):
    write(home / FOLDER / "s.settings.json", settings)
    assert "upgrade" in str(Host().report().gaps)


def test_the_labels_are_those_of_the_logs(recording):
    recording("droid/fork")
    assert outputs_by("branch", "entry", "effort") == {(None, "exec", "high"): 1323}
