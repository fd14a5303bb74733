import csv
import io
import json
import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from agentcode_usage import Host, InputError
from tests.history.logs import claude_answer, claude_prompt, compact


def test_the_bare_command_fits_80_columns_and_is_plain_in_a_pipe(home, run):
    shown = run("--demo").stdout
    assert max(map(len, shown.splitlines())) <= 80
    assert "\x1b" not in shown
    for part in ("in the last 30 days", "cost per day", "█", "Harness", "goose", "Model", "Costliest sessions"):
        assert part in shown
    assert list(home.iterdir()) == []


def test_the_bare_command_shows_todays_spending_in_any_encoding(claude, run):
    today = datetime.now(UTC).date().isoformat().encode()
    claude.path.write_bytes(
        (claude_prompt("商店") + claude_answer(1, input_tokens=100_000)).replace(b"2026-12-15", today)
    )
    assert run().stdout.startswith("$0.30 in the last 30 days\n")
    assert "#" in run(env={"PYTHONIOENCODING": "cp1252"}).stdout


def test_with_no_logs_it_says_where_it_looked(invoke):
    for command in ([], ["report"]):
        shown = invoke(*command).stdout
        assert "No agent logs found" in shown
        assert "~/.codex/archived_sessions" in shown


def test_the_json_report_has_its_fixed_shape(claude, run):
    claude.write(claude.answers(1, 2), claude_answer(3, model="acme-large"))
    report = json.loads(run("report", "--json", "--by", "model,day", "--until", "2026-12-15").stdout)
    assert (report["schema_version"], report["unpriced_models"], report["gaps"]) == (1, ["acme-large"], [])
    sums = {"requests": 3, "input": 300, "output": 60, "cache_read": 0, "cache_write": 0, "cost_usd": 0.00105}
    assert report["totals"].items() >= (sums | {"partial": True}).items()
    assert [(row["model"], row["day"], row["cost_usd"]) for row in report["rows"]] == [
        ("claude-sonnet-4-5", "2026-12-15", 0.00105),
        ("acme-large", "2026-12-15", None),
    ]
    table = run("report", "--by", "model").stdout
    assert table.splitlines()[3].split() == ["Total", "3", "300", "60", "0", "0", "<$0.01+"]
    assert "No price for acme-large" in table


@pytest.mark.parametrize("wrong", [["--since", "last week"], ["--tz", "Mars"], ["--by", "x"], ["--harness", "x"]])
def test_a_wrong_call_gets_one_line_with_an_example(invoke, wrong):
    done = invoke("report", "--json", *wrong, status=2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert "; try " in done.stderr


def test_titles_paths_and_models_stay_text_in_the_terminal_and_in_csv(claude, run):
    prompt = claude_prompt('=HYPERLINK("x") [bold]', cwd="@/\x1b]0;owned\x07")
    claude.path.write_bytes(prompt + claude_answer(1, model="+\x1b[2J\u202e\x9b"))
    table = run("report", "--by", "session,model,project").stdout
    assert "[bold]" in table
    sheet = run("report", "--by", "session,model", "--csv")
    assert not set("\x1b\x07\u202e\x9b") & set(table + sheet.stdout + sheet.stderr + run("doctor").stdout)
    (row,) = csv.DictReader(io.StringIO(sheet.stdout))
    assert (row["title"], row["model"][:2], row["project"][:2]) == ('\'=HYPERLINK("x") [bold]', "'+", "'@")
    assert (row["output"], row["cost_usd"], row["partial"]) == ("10", "", "true")


def test_export_and_import_merge_two_machines(claude, run, tmp_path):
    claude.write(claude.answers(1, 2))
    export = run("export").stdout
    first = next(line for line in map(json.loads, export.splitlines()) if line["type"] == "request")
    assert first.items() >= {"harness": "claude", "model": "claude-sonnet-4-5", "input": 100, "cache_read": 0}.items()
    saved = tmp_path / "laptop.jsonl"
    saved.write_bytes(b"\xef\xbb\xbf" + export.replace("\n", "\r\n\r\n").encode())
    elsewhere = {"XDG_DATA_HOME": str(tmp_path / "desktop")}
    claude.write(claude.answers(2, 3))
    run("report", env=elsewhere)
    assert run("import", saved, "-", input=export, env=elsewhere).stdout == "Imported 1 new record.\n"
    assert json.loads(run("report", "--json", env=elsewhere).stdout)["totals"]["output"] == 60


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-40], "line 4"),
        (lambda text: b"".join(text.splitlines(keepends=True)[:3]), "cut short"),
        (lambda text: text.replace(b'"output":20', b'"output":-1'), "line 4: Expected `int` >= 0"),
        (lambda text: text.replace(b'"at":"2026', b'"at":"1969'), "line 3: its time or its cost is out of range"),
        (lambda text: text.replace(b'"output":20', b'"output":20,"recorded_usd":-1'), "line 4: its time or its cost"),
        (lambda text: text.replace(b'"format":2', b'"format":3'), "version 3"),
        (lambda text: text.partition(b"\n")[2], "an export begins with"),
        (lambda text: text.decode().encode("utf-16"), "not UTF-8"),
        (lambda text: b"", "is empty"),
    ],
)
def test_a_bad_export_names_its_fault_and_imports_nothing(claude, tmp_path, spoil, message):
    claude.write(claude.answers(1, 2))
    here, there = Host(), Host(home=tmp_path / "there")
    here.history.scan()
    with pytest.raises(InputError, match=message):
        there.history.import_(io.BytesIO(spoil(b"".join(here.history.export()))))
    assert there.report().totals.requests == 0


def test_a_later_export_clears_a_gap_and_an_earlier_one_undoes_no_renaming(claude, tmp_path):
    def export():
        here.history.scan()
        return io.BytesIO(b"".join(here.history.export()))

    here, there = Host(), Host(home=tmp_path / "there")
    claude.write(claude.answer(1), b"torn\n", compact({"type": "custom-title", "customTitle": "Old"}))
    earlier = export()
    there.history.import_(earlier)
    (theirs,), (ours,) = there.report().gaps, here.report().gaps
    assert replace(theirs, remedy=ours.remedy) == ours
    claude.write(claude.answers(1, 2), compact({"type": "custom-title", "customTitle": "New"}))
    there.history.import_(export())
    assert there.report().gaps == []
    here.history.import_(io.BytesIO(earlier.getvalue()))
    assert (here.sessions()[0].title, here.report().gaps) == ("New", [])


def test_doctor_shows_where_it_looked_and_what_is_wrong(claude, configure, invoke):
    claude.write(claude.answer(1), b"torn\n")
    configure('[locations]\ncodex = ["~/typo"]')
    lines = [" ".join(line.split()) for line in invoke("doctor").stdout.splitlines()]
    assert {"claude 1 file ~/.claude/projects", "codex absent ~/.codex/sessions"} <= set(lines)
    assert (
        sum(line.startswith("Problem: ") for line in lines)
        == len(json.loads(invoke("doctor", "--json").stdout)["problems"])
        == 2
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_long_scan_shows_progress_on_a_terminal(claude):
    claude.write(claude.answer(1))
    screen, terminal = os.openpty()
    script = "from agentcode_usage.cli import main, scanning; scanning.PATIENCE_SECONDS = 0; main()"
    command = [sys.executable, "-c", script, "report", "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert b"Reading logs" in shown.read(9999)
    assert json.loads(done.stdout)["totals"]["requests"] == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs preexec_fn")
@pytest.mark.parametrize("closed", [1, 2])
def test_a_closed_output_stream_costs_only_what_would_have_gone_to_it(claude, closed):
    claude.write(claude.answers(1, 2))
    command = [sys.executable, "-c", "from agentcode_usage.cli import main; main()", "report", "--json"]
    done = subprocess.run(command, capture_output=True, preexec_fn=lambda: os.close(closed))
    assert (done.returncode, done.stderr, b'"requests"' in done.stdout) == (0, b"", closed == 2)


def test_the_harnesses_that_were_not_found_share_a_line(home, invoke):
    (home / ".codex/sessions").mkdir(parents=True)
    for command in ("doctor", "report"):
        shown = invoke(command).stdout
        (rest,) = [line for line in shown.splitlines() if line.startswith("Not found: ")]
        assert ("claude" in rest, "codex" in rest) == (True, False)
        assert [each in shown for each in ("~/.codex/sessions", "~/.claude", "spend_domain")] == [True, False, False]
    shown = invoke("doctor", "--all").stdout
    assert [each in shown for each in ("Not found", "~/.claude", "spend_domain")] == [False, True, True]
