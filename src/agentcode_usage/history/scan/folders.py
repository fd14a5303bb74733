"""Names the folder that a log was read from. A report works out the account from it, so accounts can be named later."""

import os
from collections.abc import Iterable
from pathlib import Path

from agentcode_usage.base.text import short_path


class LogFolders:
    def __init__(self, places: Iterable[Path], locations: Iterable[Path], home: Path) -> None:
        """`places` are those of one harness's sources, and `locations` those that the user named for it."""
        self._places, self._locations, self._home = list(places), list(locations), home
        self._known: dict[str, str] = {}

    def of(self, path: str) -> str:
        folder = os.path.dirname(path)
        if folder not in self._known:
            self._known[folder] = short_path(self._shared_folder(folder), self._home).replace(os.sep, "/")
        return self._known[folder]

    def _shared_folder(self, folder: str) -> str:
        """The deepest place around `folder`, since all its logs are one login's. A user's location may hold several."""
        around = (place for place in map(Path, self._places) if f"{folder}{os.sep}".startswith(f"{place}{os.sep}"))
        place = max(around, key=lambda place: len(place.parts), default=None)
        return folder if not place or any(each.is_relative_to(place) for each in self._locations) else str(place)
