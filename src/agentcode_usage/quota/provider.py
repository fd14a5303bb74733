"""What the `quota` hook returns."""

import os
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import InputError
from agentcode_usage.quota.json_value import Json
from agentcode_usage.quota.probe import Probe
from agentcode_usage.quota.readings import Reading


class QuotaSource(Struct, frozen=True):
    """One way to a reading. `read` raises `QuotaError`, or returns None where the source does not exist."""

    label: str
    read: Callable[[Probe], Reading | None]
    kind: Literal["stored", "program", "direct"] = "direct"
    """`stored` only reads files, and is tried first. `direct` sends a credential, and can be switched off."""
    checks_account: bool = False
    """True for a `stored` source that makes sure by itself that its reading is the present account's."""


class LoginFolder(Struct, frozen=True):
    """How a harness is told which folder holds its login."""

    variable: str
    default: str
    """The folder when that variable is not set, such as `~/.acme`."""
    overrides: Sequence[str] = ()
    """Variables that replace the folder's login. They are unset while an account is read."""
    inner: str | None = None
    """The name of a folder that the harness makes within that one. An account's `path` may be either of the two."""

    def __post_init__(self) -> None:
        if not all(isinstance(text, str) for text in (self.variable, self.default, *self.overrides)):
            raise InputError("a LoginFolder takes strings, as in LoginFolder('ACME_HOME', '~/.acme')")

    def path_in(self, environment: Environment) -> Path:
        return environment.path(self.variable) or environment.expand(self.default)

    def is_selected(self, folder: Path, environment: Environment) -> bool:
        """Whether `environment` makes the harness use this folder."""
        return _is_same(self._outer(folder), self.path_in(environment))

    def select(self, folder: Path, environment: Environment) -> Environment:
        """`environment` changed so that the harness uses the login in this folder.

        For the usual folder the variable is unset, since a harness may behave differently whenever it is set.
        """
        dropped = (self.variable, *self.overrides)
        variables = {name: value for name, value in environment.variables.items() if name not in dropped}
        if not _is_same(self._outer(folder), environment.expand(self.default)):
            variables[self.variable] = str(self._outer(folder))
        return replace(environment, variables=variables)

    def _outer(self, folder: Path) -> Path:
        return folder.parent if folder.name == self.inner else folder


def _is_same(one: Path, other: Path) -> bool:
    return os.path.normcase(os.path.realpath(one)) == os.path.normcase(os.path.realpath(other))


class Route(Struct, frozen=True):
    """Which harness sent a request to which model. A name that was not logged is empty, and all are in lower case."""

    harness: str
    provider: str
    """As the harness names it."""
    model: str


class QuotaProvider(Struct, frozen=True, kw_only=True):
    name: str
    """Its one name: in a snapshot, in `--provider` and in `[quota.NAME]`."""
    label: str
    sources: Sequence[QuotaSource]
    """In order of preference."""
    login: Callable[[], object]
    """Returns the strings that identify this login, such as its folder and token.

    Their hash keys the cache and the back-off. It is called on every read, so it must be quick and launch nothing.
    """
    direct: bool = True
    """Whether `direct` sources are used where `config.toml` does not say."""
    min_interval: float = 0
    """Seconds between two requests, for a provider that wants more than the cache gives."""
    account: Callable[[], tuple[str, object] | tuple[str, object, datetime | None]] | None = None
    """For readings that name no account: their folder, whose login it holds now, and when that login was written.

    What was stored or received before that account came is not shown. Unlike `login`, it outlasts a token's renewal.
    """
    receive: Callable[[Json], Reading | None] | None = None
    """Finds the reading in a message that a harness hands over. None means that it is some other harness's."""
    login_folder: LoginFolder | None = None
    """With this, each `[accounts.NAME]` of the plugin is read too: the hook is called again with that folder chosen."""
    pays_for: Callable[[Route], bool] | None = None
    """Whether requests that took this route count against its limits. Without it, a window's dollars are unknown."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]+", self.name):
            raise InputError(f"a provider's name has only letters, digits, `_` and `-`, unlike {self.name!r}")
        if not isinstance(self.label, str):
            raise InputError(f"the `label` of the provider {self.name} must be a string")
        if not isinstance(self.login_folder, LoginFolder | None):
            raise InputError(f"the `login_folder` of the provider {self.name} must be a LoginFolder(variable, default)")
        if not all(isinstance(source, QuotaSource) and isinstance(source.label, str) for source in self.sources):
            raise InputError(f"the `sources` of the provider {self.name} must be a list of QuotaSource(label, read)")
