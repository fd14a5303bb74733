"""Gives one name to all the paths of a project."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence

from agentcode_usage.base.database import Connection
from agentcode_usage.base.paths import folder_key
from agentcode_usage.history.ledger.repositories import resolved
from agentcode_usage.history.ledger.schema import Project, SessionEntry
from agentcode_usage.history.ledger.tables import load_bodies


class ProjectNames:
    """All spellings of a folder are one project, and so are all checkouts that have the same remote."""

    def __init__(self, db: Connection) -> None:
        self._projects = list(load_bodies(db, "projects", Project).values())
        self._caseless = {folder_key(each.path, "darwin") for each in self._projects if each.ignores_case}
        self._remotes: dict[str, set[str]] = defaultdict(set)
        for project in self._projects:
            if project.remote:
                self._remotes[self._folder(project.path)].add(project.remote)
        self._paths: dict[str, set[str]] = defaultdict(set)
        for project in self._projects:
            self._paths[self._identity(project)].add(project.path)
        self._names: dict[Project, str] = {}

    def of(self, lineage: Sequence[SessionEntry]) -> str | None:
        """The project of the topmost session that has one."""
        for entry in reversed(lineage):
            if project := entry.project:
                return self._name(project)
        return None

    def matching(self, path: str, platform: str) -> set[str]:
        """The names of the projects that are at this path."""
        keys = {folder_key(spelling, platform) for spelling in (path, resolved(path))}
        return {self._name(each) for each in self._projects if folder_key(each.path, platform) in keys}

    def _name(self, project: Project) -> str:
        if project not in self._names:
            paths = self._paths[self._identity(project)] or {project.path}
            best = min(paths, key=_unsuitability) if len(paths) > 1 else min(paths)
            self._names[project] = re.sub(r"(?<=[^:/\\])[/\\]+$", "", best)
        return self._names[project]

    def _identity(self, project: Project) -> str:
        """A folder that has held several repositories, such as a container's /workspace, does not join them."""
        folder = self._folder(project.path)
        remotes = self._remotes[folder]
        return project.remote or (min(remotes) if len(remotes) == 1 else folder)

    def _folder(self, path: str) -> str:
        folded = folder_key(path, "darwin")
        return folded if folded in self._caseless else folder_key(path, "linux")


def _unsuitability(path: str) -> tuple[object, ...]:
    """Harnesses keep worktrees in hidden folders, and one of them writes Windows paths in lower case."""
    is_hidden = any(mark in path for mark in ("/.", "\\.", "\\?\\"))
    return is_hidden, not os.path.isdir(path), -sum(map(str.isupper, path)), -path.count("\\"), len(path), path
