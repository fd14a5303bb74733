"""Names the folder that a log was read from. A report works out the account from it, so accounts can be named later."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from agentcode_usage.base.text import short_path


class LogFolders:
    def __init__(self, places: Iterable[Path], locations: Iterable[Path], home: Path) -> None:
        """`places` are those of one harness's sources, and `locations` those that the user named for it."""
        self._places, self._locations, self._home = list(places), list(locations), home
        self._names: dict[str, str] = {}

    def of(self, path: str) -> str:
        """The deepest place around the log, if all its logs are one login's. Otherwise the log's own folder."""
        folder = place = os.path.dirname(path)
        while place and place not in self._is_one_login:
            place = place.rpartition(os.sep)[0]
        if self._is_one_login.get(place):
            folder = place
        if folder not in self._names:
            self._names[folder] = short_path(folder, self._home).replace(os.sep, "/")
        return self._names[folder]

    @cached_property
    def _is_one_login(self) -> dict[str, bool]:
        """By place. A user's location may hold several logins."""
        places = map(Path, self._places)
        return {str(place): not any(each.is_relative_to(place) for each in self._locations) for place in places}
