"""`doctor` is short, and fits a terminal."""

from tests.history.arrivals import write


def test_places_are_summed_up_and_problems_are_wrapped(home, run):
    for project in range(6):
        write(home / f".qwen/projects/p{project}/chats/s.jsonl")
    write(home / ".claude/projects/p/s.jsonl")
    write(home / ".factory/sessions/s.settings.json", {"tokenUsage": {"outputTokens": 5}})
    shown = run("doctor", env={"COLUMNS": "80"}).stdout
    lines = shown[shown.index("Harness") :].splitlines()
    assert max(map(len, lines)) <= 80
    assert [line.split()[0] for line in lines[1:5]] == ["claude", "droid", "qwen", "Not"]
    assert "prices set 'unknown model' --input USD --output USD" in " ".join(shown.split())
    assert run("doctor", "--all").stdout.count("/chats") == 6
