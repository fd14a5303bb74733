"""`Probe`: what a source is handed, to reach its provider within the host's rules."""

import time
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from agentcode_usage.base.environment import Environment
from agentcode_usage.quota.errors import QuotaError
from agentcode_usage.quota.json_value import Json

LAUNCHED = "AGENTCODE_QUOTA_PROBE"
"""Set for the programs we launch. A host that finds it asks no provider, so it cannot launch them again."""

_PROGRAM_SHARE = 0.8  # of the time left: a program that hangs leaves some for the next source


class Probe(Struct, frozen=True):
    environment: Environment
    now: datetime
    base_url: str | None
    """From `config.toml`, without a final slash. It replaces the provider's own."""
    deadline: float
    """By `time.monotonic`."""

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def check_expiry(self, expires_at: datetime | None) -> None:
        """Refuse to go on with an expired token: only its owner may renew it."""
        if expires_at and expires_at <= self.now:
            raise QuotaError("login_expired")

    def get(self, url: str, headers: Mapping[str, str]) -> Json:
        """The JSON object at `url`. Anything else raises the fitting `QuotaError`."""
        from agentcode_usage.quota.http import get_json

        return get_json(url, headers, self.now, self.seconds_left)

    def ask(
        self,
        command: Sequence[str],
        messages: Sequence[object],
        is_answer: Callable[[Json], bool],
        variables: Mapping[str, str | None] | None = None,
    ) -> Json | None:
        """Send a program JSON lines and wait for the line that answers them. None if it is not installed.

        It runs in an empty folder, with the host's variables as changed by `variables`, where None unsets.
        """
        from agentcode_usage.quota.programs import ask

        variables = {**(variables or {}), LAUNCHED: "1"}
        return ask(self.environment, command, messages, is_answer, variables, self.seconds_left * _PROGRAM_SHARE)

    def keychain(self, service: str, account: str) -> Json | None:
        """The JSON object in a password of the macOS keychain. None if there is no such item."""
        from agentcode_usage.quota.programs import keychain

        return keychain(self.environment, service, account, self.seconds_left * _PROGRAM_SHARE)
