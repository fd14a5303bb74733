"""Finds the logins that several providers keep in the same places: OpenCode's stores, Pi's, and variables."""

import os
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from agentcode_usage import Environment, Json, QuotaError, from_ms, read_json

from .gateways import pi_folder

_SELECTED_ROW = """
    SELECT value FROM credential WHERE integration_id = ? ORDER BY active DESC, time_created DESC, id DESC LIMIT 1"""


class Login(NamedTuple):
    name: str
    """The id or variable under which it was found, which may imply a region."""
    key: str
    """The API key or, for an OAuth login, the access token."""
    entry: Json
    """The store's whole entry, for fields such as `refresh` and `expires`."""
    harness: str | None = None
    """Whose store holds it. None stands for a variable."""


def find_login(
    environment: Environment,
    *,
    opencode: Collection[str],
    pi: Collection[str],
    variables: Collection[str],
    fields: Sequence[str] = ("key", "access"),
    is_wanted: Callable[[Login], bool] = bool,
) -> Login | None:
    """The first login under one of these ids in OpenCode's stores or Pi's, or else in one of these variables.

    The key is the first of an entry's `fields` that is filled. A login that `is_wanted` comes before any other.
    A store that cannot be read raises `credentials_unreadable`, but only if no other place has a login.
    """
    failure = fallback = None
    stores = [_in_opencode(environment, opencode, fields), _in_pi(environment, pi, fields)] if opencode or pi else []
    for logins in (*stores, _in_variables(environment, variables)):
        try:
            for login in (login for login in logins if login.key):
                if is_wanted(login):
                    return login
                fallback = fallback or login
        except QuotaError as error:
            failure = error if error.kind != "not_configured" else failure
    if failure and not fallback:
        raise failure
    return fallback


def written_at(file: Path, now: datetime, *stated: datetime | None) -> datetime | None:
    """When a login's file was last written, by the file system or by the times that are `stated` in it."""
    times = list(stated)
    with suppress(OSError, OverflowError):
        times.append(from_ms(file.stat().st_mtime * 1000))
    return max((time for time in times if time and time <= now), default=None)


def _in_opencode(environment: Environment, ids: Collection[str], fields: Sequence[str]) -> Iterator[Login]:
    folder = environment.xdg_data / "opencode"
    if content := environment.variables.get("OPENCODE_AUTH_CONTENT", "").strip():  # it replaces the stores
        if not (entries := Json.parse(content)).is_object:
            raise QuotaError("credentials_unreadable")
        yield from (_login("opencode", id, entries[id], fields) for id in ids)
        return
    # Version 2 keeps logins in its database, and leaves version 1's file behind, which may hold a former login.
    named = environment.variables.get("OPENCODE_DB")
    databases = [folder / named] if named else [folder / "opencode.db", *sorted(folder.glob("opencode-*.db"))]
    selected: dict[str, Json] = {}
    is_unreadable = False
    for database in filter(os.path.isfile, databases):
        try:
            selected = _selected_credentials(database, ids) | selected
        except sqlite3.Error:
            is_unreadable = True
    held = (id for id in ids if id in selected and selected[id]["type"].text != "external")
    yield from (_login("opencode", id, selected[id], fields) for id in held)
    if os.path.exists(file := folder / "auth.json"):
        entries = read_json(file)
        yield from (_login("opencode", id, entries[id], fields) for id in ids if id not in selected)
    if is_unreadable:
        raise QuotaError("credentials_unreadable")


def _selected_credentials(database: Path, ids: Collection[str]) -> dict[str, Json]:
    """The row in use for each id. Former accounts stay as rows, and no other provider's row is read."""
    # In a read-only folder SQLite cannot make its index of the write-ahead log, and needs none if there is no log.
    is_frozen = not (os.access(database.parent, os.W_OK) or os.path.exists(f"{database}-wal"))
    address = f"file:{quote(os.fsencode(database))}?{'immutable=1' if is_frozen else 'mode=ro'}"
    with closing(sqlite3.connect(address, uri=True, timeout=1)) as db:
        if not any(column[1] == "integration_id" for column in db.execute("PRAGMA table_info(credential)").fetchall()):
            return {}
        return {id: Json.parse(value or "") for id in ids for (value,) in db.execute(_SELECTED_ROW, (id,)).fetchall()}


def _in_pi(environment: Environment, ids: Collection[str], fields: Sequence[str]) -> Iterator[Login]:
    entries = read_json(pi_folder(environment) / "auth.json")
    for login in (_login("pi", id, entries[id], fields) for id in ids):
        # Pi also takes the name of a variable as a key, or a command, which we do not run.
        named = environment.variables.get(login.key.strip("${}"), "").strip()
        yield login._replace(key=named or ("" if login.key.startswith(("!", "$")) else login.key))


def _in_variables(environment: Environment, names: Collection[str]) -> Iterator[Login]:
    return (Login(name, environment.variables.get(name, "").strip(), Json()) for name in names)


def _login(harness: str, id: str, entry: Json, fields: Sequence[str]) -> Login:
    return Login(id, next(filter(None, (entry[field].text for field in fields)), ""), entry, harness)
