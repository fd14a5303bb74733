"""A fleet's switches, which still apply while its server is away."""

from collections.abc import Mapping
from contextlib import suppress

from agentcode_usage.base.database import Database, Schema
from agentcode_usage.base.errors import StoreError
from agentcode_usage.loading.switches import SETTINGS, Switches

LAST_KNOWN = Schema("fleet-settings", SETTINGS.migrations)

_IN_USE = "fleet.in-use"
"""This row stays when every switch is back at its default, so a server without any row has lost them."""


class FleetSwitches(Switches):
    """They are kept on the server, and this machine keeps a copy of what it last read there.

    What was switched off on this machine before it joined stays off here, until it is set again.
    """

    def __init__(self, shared: Database, last_known: Database, own: Database, locked: Mapping[str, bool]) -> None:
        super().__init__(shared, locked)
        self._last_known = Switches(last_known, {})
        self._own = Switches(own, {})

    def set(self, name: str, on: bool | None) -> None:
        self._stored()
        super().set(name, on)
        super().set(_IN_USE, True)
        if name in self._own.all():
            self._own.set(name, None)
        self._stored()

    def _stored(self) -> dict[str, bool]:
        try:
            shared = super()._stored() or self._restore()
        except StoreError:
            shared = self._last_known.all()
        else:
            with suppress(StoreError):  # a full disk must not hide what the server said
                if shared != self._last_known.all():
                    self._last_known.replace_all(shared)
        shared.pop(_IN_USE, None)
        return {name: on for name, on in self._own.all().items() if not on} | shared

    def _restore(self) -> dict[str, bool]:
        """Without its switches, an emptied server would be sent what the fleet had switched off."""
        if known := self._last_known.all():
            self.replace_all(known)
        return known
