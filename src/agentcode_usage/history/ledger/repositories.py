"""Finds the project that a working directory belongs to."""

import os
import re
from pathlib import Path

from agentcode_usage.base.paths import ignores_case
from agentcode_usage.history.ledger.schema import Project, digest

_MAX_CONFIG_BYTES = 1 << 20
_ORIGIN = r'(?m)^\s*\[remote "origin"\][^\[]*?^\s*url\s*=\s*"?([^\s"]+)'


def locate(
    directory: str | None, project: str | None, remote: str | None, home: Path, platform: str
) -> tuple[Project, bool]:
    """The project of a session with these fields, and whether its repository was found on this machine."""
    paths = [resolved(path) for path in (directory, project) if path]
    repository = next(filter(None, (_repository_of(path, Path(resolved(str(home)))) for path in paths)), None)
    if repository:
        remote = _origin_of(repository) or remote
    elif os.path.isdir(paths[0]):  # the remote in the log is then that of a repository of dotfiles
        remote = None
    return Project(repository or paths[-1], _remote_id(remote), ignores_case(platform)), bool(repository)


def find_worktree(directory: str, home: Path) -> tuple[str, str]:
    """The root of the worktree that holds this real path, and its main checkout. Both are empty if there is none."""
    checkout = _checkout_of(directory, Path(resolved(str(home))))
    main = _main_checkout(checkout / ".git") if checkout else None
    return (str(checkout), str(main)) if main else ("", "")


def resolved(path: str) -> str:
    return os.path.realpath(path) if os.path.isabs(path) and "\0" not in path else path


def _repository_of(directory: str, home: Path) -> str | None:
    """The main checkout of the git repository that holds `directory`, if it can still be found on this machine."""
    checkout = _checkout_of(directory, home)
    return str(_main_checkout(checkout / ".git") or checkout) if checkout else None


def _checkout_of(directory: str, home: Path) -> Path | None:
    start = Path(directory)
    if not start.is_absolute():
        return None
    for folder in (start, *start.parents):
        if folder == home:  # a repository of dotfiles is not everything's project
            break
        if os.path.exists(folder / ".git"):
            return folder
    return None


def _main_checkout(marker: Path) -> Path | None:
    """A worktree's `.git` file says `gitdir: REPOSITORY/.git/worktrees/NAME`. A submodule's does not."""
    named = _text_of(marker).partition("\n")[0].removeprefix("gitdir:").strip()
    private = Path(resolved(str(marker.parent / named)))
    if not named or private.parent.name != "worktrees":
        return None
    shared = private.parent.parent
    return shared.parent if shared.name.startswith(".") else shared


def _origin_of(repository: str) -> str | None:
    match = re.search(_ORIGIN, _text_of(Path(repository, ".git", "config")) or _text_of(Path(repository, "config")))
    return match[1] if match else None


def _text_of(file: Path) -> str:
    try:
        if not file.is_file():  # opening a pipe could wait for ever
            return ""
        with file.open("rb") as opened:
            return os.fsdecode(opened.read(_MAX_CONFIG_BYTES))
    except (OSError, ValueError):
        return ""


def _remote_id(url: str | None) -> str:
    """The same for a repository's SSH and HTTPS addresses. It is a hash, because an address may hold a password."""
    if not url or url.startswith("."):
        return ""
    address = re.sub(r"^(\w[\w+]*://)?([^/]*@)?([^/:]*)(:\d+(?=/))?:?/?", r"\3/", url.strip().lower(), count=1)
    return digest(address.rstrip("/").removesuffix(".git").encode("utf-8", "replace"))
