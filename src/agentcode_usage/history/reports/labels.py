"""Works out a request's labels: its own come first, then its session's, those above that session, and its agent's."""

import os
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from agentcode_usage.base.config import Config
from agentcode_usage.base.database import Connection
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.labels import LOG_FOLDER
from agentcode_usage.history.ledger.schema import LabelSet
from agentcode_usage.history.ledger.tables import load_bodies
from agentcode_usage.history.reports.dimensions import ACCOUNT
from agentcode_usage.history.reports.lineage import MAX_DEPTH

_NO_LABELS: LabelSet = {}


class LabelReader:
    """It reads from the ledger only once it is asked."""

    def __init__(self, db: Connection, config: Config, environment: Environment) -> None:
        self._db, self._config, self._environment = db, config, environment
        self._accounts_by_folder: dict[str | None, dict[str, str]] = {None: {}}

    def of(self, label_set: int, session: int, harness: str, of_agent: LabelSet = _NO_LABELS) -> LabelSet:
        of_session = self._of_sessions.get(session, _NO_LABELS) if session else _NO_LABELS
        labels = of_agent | of_session | self._sets.get(label_set, _NO_LABELS)
        if self._config.accounts and (account := self._accounts_in(labels.get(LOG_FOLDER)).get(harness)):
            labels[ACCOUNT] = account
        return labels

    def keys(self) -> set[str]:
        return set().union(*self._sets.values())

    def values(self, key: str) -> set[str]:
        """Those that any request has. A copy that does not count may have left others in the ledger."""
        used = (self._sets.get(id, _NO_LABELS) for (id,) in self._db.execute("SELECT DISTINCT labels FROM rollup"))
        found = {labels[key] for labels in (*used, *self._of_sessions.values()) if key in labels}
        return found | self._config.accounts.keys() if key == ACCOUNT else found

    def alike_sets(self, keys: Collection[str]) -> dict[int, int]:
        """For each set of requests that has any of these keys, one set that stands for all with the same values."""
        return self._alike((each for each in self._sets.items() if each[0] > 0), keys)

    def alike_sessions(self, keys: Collection[str], apart: Collection[int]) -> dict[int, int]:
        """The same for sessions. Those that are `apart` stand for themselves alone."""
        if not any(key in labels for id, labels in self._sets.items() if id < 0 for key in keys):
            return {id: id for id in apart}
        others = ((id, labels) for id, labels in self._of_sessions.items() if id not in apart)
        return self._alike(others, keys) | {id: id for id in apart}

    def _alike(self, labelled: Iterable[tuple[int, LabelSet]], keys: Collection[str]) -> dict[int, int]:
        by_values: dict[tuple[object, ...], int] = {}
        alike, has_accounts, nothing = {}, ACCOUNT in keys and self._config.accounts, (None,) * len(keys)
        for id, labels in labelled:
            values = tuple(map(labels.get, keys))
            if has_accounts:
                values += tuple(self._accounts_in(labels.get(LOG_FOLDER)).values())
            if values != nothing:
                alike[id] = by_values.setdefault(values, id)
        return alike

    @cached_property
    def _sets(self) -> dict[int, LabelSet]:
        return load_bodies(self._db, "label_sets", LabelSet)

    @cached_property
    def _of_sessions(self) -> dict[int, LabelSet]:
        rows = self._db.execute("SELECT id, labels FROM session_labels WHERE labels <> 0")
        own = {id: self._sets[labels] for id, labels in rows}
        if not own:
            return own
        parents = dict(self._db.execute("SELECT id, parent FROM session_labels WHERE parent IS NOT NULL").fetchall())

        def with_inherited(id: int) -> LabelSet:
            labels = own.get(id, _NO_LABELS)
            for _ in range(MAX_DEPTH):
                if id not in parents:
                    break
                id = parents[id]
                labels = own[id] | labels if id in own else labels
            return labels

        return own | {id: labels for id in parents if (labels := with_inherited(id))}

    def _accounts_in(self, folder: str | None) -> Mapping[str, str]:
        """By harness, the account whose folder is the deepest around this one."""
        if folder not in self._accounts_by_folder:
            spellings = _spellings(self._environment.expand(folder or ""))
            self._accounts_by_folder[folder] = {
                harness: name
                for path, harness, name in self._account_folders
                if any(spelling.is_relative_to(path) for spelling in spellings)
            }
        return self._accounts_by_folder[folder]

    @cached_property
    def _account_folders(self) -> list[tuple[Path, str, str]]:
        """The deepest come last."""
        found = [
            (spelling, harness, name)
            for harness in {account.harness for account in self._config.accounts.values()}
            for name, path in self._config.accounts_of(harness, self._environment).items()
            for spelling in _spellings(path)
        ]
        return sorted(found, key=lambda each: (len(each[0].parts), each[2]))


def _spellings(path: Path) -> set[Path]:
    return {Path(os.path.normpath(path)), Path(os.path.realpath(path))}
