"""Where Codex keeps its rollouts and the names of its threads."""

from pathlib import Path

from agentcode_usage import Environment, JsonLines, Source

ROLLOUT = f"{__package__}.rollout:Rollout"
THREAD_NAMES = f"{__package__}.thread_names:ThreadNames"
FOLDERS = ("sessions", "archived_sessions")


def sources(environment: Environment, locations: list[Path]) -> list[Source]:
    homes = [environment.path("CODEX_HOME") or environment.home / ".codex"]
    homes += [path for path in locations if any((path / folder).is_dir() for folder in FOLDERS)]
    places = [home / folder for home in homes for folder in FOLDERS] + [path for path in locations if path not in homes]
    return [
        JsonLines(places=places, names=["*.jsonl", "*.jsonl.zst"], variables=["CODEX_HOME"], parser=ROLLOUT),
        JsonLines(places=[home / "session_index.jsonl" for home in homes], parser=THREAD_NAMES),
    ]
