"""Which project a working directory belongs to."""

import os
from pathlib import Path


def repository_of(directory: str, home: Path) -> str | None:
    """The main checkout of the git repository that holds `directory`, if it can still be found on this machine."""
    start = Path(directory)
    if not start.is_absolute():
        return None
    for folder in (start, *start.parents):
        if folder == home:  # a repository of dotfiles is not everything's project
            break
        marker = folder / ".git"
        if os.path.isdir(marker):
            return str(folder)
        if os.path.isfile(marker):
            return str(_main_checkout(marker) or folder)
    return None


def _main_checkout(marker: Path) -> Path | None:
    """A worktree's `.git` file says `gitdir: REPOSITORY/.git/worktrees/NAME`. A submodule's does not."""
    try:
        with marker.open("rb") as file:
            named = os.fsdecode(file.readline(4096)).removeprefix("gitdir:").strip()
    except (OSError, ValueError):
        return None
    private = Path(os.path.normpath(marker.parent / named))
    if private.parent.name != "worktrees":
        return None
    shared = private.parent.parent
    return shared.parent if shared.name.startswith(".") else shared
