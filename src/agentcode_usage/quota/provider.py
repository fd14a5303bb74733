"""What the `quota` hook returns."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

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


class QuotaProvider(Struct, frozen=True, kw_only=True):
    name: str
    """As in `[quota.NAME]`."""
    label: str
    sources: Sequence[QuotaSource]
    """In order of preference."""
    login: Callable[[], object]
    """Returns the strings that identify this login, such as its folder and token.

    Their hash keys the cache and the back-off. It is called on every read, so it must be quick and launch nothing.
    """
    id: str | None = None
    """Its `provider` in a snapshot, if that is not its name."""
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

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]+", self.name):
            raise InputError(f"a provider's name has only letters, digits, `_` and `-`, unlike {self.name!r}")
        if not (isinstance(self.label, str) and isinstance(self.id, str | None)):
            raise InputError(f"the `label` and `id` of the provider {self.name} must be strings")
        if not all(isinstance(source, QuotaSource) and isinstance(source.label, str) for source in self.sources):
            raise InputError(f"the `sources` of the provider {self.name} must be a list of QuotaSource(label, read)")
