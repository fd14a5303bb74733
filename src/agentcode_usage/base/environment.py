"""The machine as a host sees it: a home, variables and a clock."""

import os
import sys
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

APP = "agentcode-usage"

TOKEN_VARIABLE = "AGENTCODE_TOKEN"
RUN_VARIABLE = "AGENTCODE_RUN"
DATA_VARIABLE, STORE_VARIABLE = "AGENTCODE_DATA_FOLDER", "AGENTCODE_STORE"  # how `run` hands on a host's own stores

# This very Python, which need not be on a harness's PATH. -P keeps an agent's own files from being imported.
OWN_COMMAND = [sys.executable, "-P", "-m", "agentcode_usage"]

Clock = Callable[[], datetime]


def system_clock() -> datetime:
    return datetime.now(UTC)


class Environment(Struct, frozen=True):
    """Plugins look here, never at `os.environ` or `Path.home()`, so a host can point them anywhere."""

    home: Path
    variables: Mapping[str, str]
    now: Clock = system_clock
    platform: str = sys.platform
    own_data: Path | None = None
    """In place of the usual `data_folder`."""

    def __repr__(self) -> str:
        return f"Environment(home={self.home!r})"  # the variables hold keys

    def expand(self, path: str | os.PathLike[str]) -> Path:
        """`path` made absolute, with a leading `~` standing for this home."""
        parts = Path(path).parts
        return self.home.joinpath(*parts[1:]) if parts[:1] == ("~",) else Path(path).absolute()

    def path(self, variable: str) -> Path | None:
        """The path that a variable names, or None where it is unset or empty."""
        value = self.variables.get(variable, "")
        return self.expand(value) if value.strip() else None

    @property
    def xdg_config(self) -> Path:
        return self._base("XDG_CONFIG_HOME", ".config")

    @property
    def xdg_data(self) -> Path:
        return self._base("XDG_DATA_HOME", ".local/share")

    @property
    def application_support(self) -> Path:
        return self.home / "Library/Application Support"

    @property
    def roaming_app_data(self) -> Path:
        return self._base("APPDATA", "AppData/Roaming")

    @property
    def local_app_data(self) -> Path:
        return self._base("LOCALAPPDATA", "AppData/Local")

    # Our own folders are those of platformdirs, which cannot be given another home than the process's.

    @property
    def config_file(self) -> Path:
        return self._own("XDG_CONFIG_HOME", ".config", "Library/Application Support") / "config.toml"

    @property
    def data_folder(self) -> Path:
        return self.own_data or self._own("XDG_DATA_HOME", ".local/share", "Library/Application Support")

    @property
    def cache_folder(self) -> Path:
        folder = self._own("XDG_CACHE_HOME", ".cache", "Library/Caches")
        return folder / "Cache" if self.platform == "win32" else folder

    def _own(self, variable: str, linux: str, macos: str) -> Path:
        if self.platform == "win32":
            return self.local_app_data / APP
        return self._base(variable, macos if self.platform == "darwin" else linux) / APP

    def _base(self, variable: str, default: str) -> Path:
        named = Path(self.variables.get(variable, ""))
        return named if named.is_absolute() else self.home / default
