"""What a link or a claim can name: a session, a folder, a label or a harness. Each is kept as a hash, its target."""

from functools import cache
from pathlib import PurePosixPath

from msgspec import Struct

from agentcode_usage.base.paths import folder_key
from agentcode_usage.history.ledger.repositories import resolved
from agentcode_usage.history.ledger.schema import ResolvedDirectory, SessionEntry, identify
from agentcode_usage.history.reports.lineage import Lineage, inherited

RECORDED_PREFIX = "recorded:"
"""With an agent's id, this is the id of the session that holds what hosts recorded for that agent."""


def session_target(harness: str, session: str) -> int:
    return identify("session", harness, session)


def folder_target(path: str, platform: str) -> int:
    return identify("folder", folder_key(path, platform))


def name_target(harness: str, name: str) -> int:
    return identify("name", harness, name)


def harness_target(harness: str) -> int:
    return identify("harness", harness)


class SessionTargets(Struct, frozen=True, array_like=True):
    """All by which an agent can come to own a session's requests."""

    harness: str
    ids: tuple[str, ...]
    """Those of the topmost session above it, and so on down to its own."""
    folders: tuple[tuple[int, ...], ...]
    """The targets of its folders, the deepest first. Folders of equal depth come together."""
    label: str | None

    @property
    def recorded_for(self) -> str | None:
        return self.ids[0].removeprefix(RECORDED_PREFIX) if self.ids[0].startswith(RECORDED_PREFIX) else None

    def of_sessions(self) -> list[int]:
        """The most general first. Where a harness reuses ids, its plugin adds `@` and something unique."""
        names = (name for id in self.ids for name in (id.partition("@")[0], id))
        return [session_target(self.harness, name) for name in dict.fromkeys(names)]

    def all(self) -> set[int]:
        if self.recorded_for:
            return {session_target(self.harness, self.ids[0])}
        labels = [name_target(self.harness, self.label)] if self.label else []
        folders = (target for of_depth in self.folders for target in of_depth)
        return {*self.of_sessions(), *folders, *labels, harness_target(self.harness)}


class TargetFinder:
    def __init__(self, platform: str) -> None:
        self._platform = platform
        self._folders = cache(self._rank_folders)  # thousands of sessions share a few directories
        self._resolved = cache(resolved)

    def of(self, lineage: Lineage) -> SessionTargets:
        """A subagent works where the topmost session does."""
        ids, label = tuple(entry.id for entry in reversed(lineage)), inherited(lineage, "agent")
        for entry in reversed(lineage):
            if logged := entry.fact("directory"):
                real = entry.resolved or self._resolve_now(entry, logged)
                folders = self._folders(logged, real.path, real.worktree, real.repository)
                return SessionTargets(entry.harness, ids, folders, label)
        return SessionTargets(lineage[0].harness, ids, (), label)

    def _resolve_now(self, entry: SessionEntry, logged: str) -> ResolvedDirectory:
        """For a session that was imported, or stored in format 1. Its project tells whether it is in a worktree."""
        path, project = self._resolved(logged), entry.facts.get("project")
        if project and project.rank and not self._path(path).is_relative_to(self._path(project.text)):
            return ResolvedDirectory(0, path, path, project.text)
        return ResolvedDirectory(0, path)

    def _rank_folders(self, logged: str, real: str, worktree: str, repository: str) -> tuple[tuple[int, ...], ...]:
        """Within a worktree its own folders come first. The spelling in the log counts only after the real path."""
        directory = self._path(real)
        inside, outside = [], _and_above(directory)
        if worktree and directory.is_relative_to(root := self._path(worktree)):
            inside = [folder for folder in outside if folder.is_relative_to(root)]
            outside += _and_above(self._path(repository) / directory.relative_to(root))
        depths = sorted({len(folder.parts) for folder in outside}, reverse=True)
        ranks = [[folder] for folder in inside]
        ranks += [sorted({each for each in outside if len(each.parts) == depth} - {*inside}) for depth in depths]
        ranks += [[folder] for folder in _and_above(self._path(logged)) if folder not in outside]
        return tuple(tuple(folder_target(str(folder), self._platform) for folder in rank) for rank in ranks if rank)

    def _path(self, text: str) -> PurePosixPath:
        return PurePosixPath(folder_key(text, self._platform))


def _and_above(folder: PurePosixPath) -> list[PurePosixPath]:
    return [folder, *folder.parents]
