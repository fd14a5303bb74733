"""What is left of an Acme plan. The host adds the deadline, cache, back-off, error text and pace."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentcode_usage import Environment, hookimpl

if TYPE_CHECKING:
    from agentcode_usage import Probe, QuotaProvider

WINDOW_SECONDS = {"day": 86400, "week": 7 * 86400}


@hookimpl
def quota(environment: Environment) -> QuotaProvider:
    from agentcode_usage import QuotaError, QuotaProvider, QuotaSource, Reading, Window, percent_of

    key = environment.variables.get("ACME_API_KEY")

    def read(probe: Probe) -> Reading:
        if not key:
            raise QuotaError("not_configured")
        reply = probe.get(f"{probe.base_url or 'https://api.acme.example'}/limits", {"Authorization": f"Bearer {key}"})
        if not reply.has("limits"):
            raise QuotaError("bad_reply")
        windows = [
            Window(
                percent_of(limit["used"].number, limit["allowed"].number),
                seconds=WINDOW_SECONDS.get(name),
                resets_at=limit["resets_at"].iso_time,
            )
            for name, limit in reply["limits"].members.items()
        ]
        return Reading(windows, plan=reply["plan"].text)

    return QuotaProvider(name="acme", label="Acme", sources=[QuotaSource("Acme API", read)], login=lambda: key)
