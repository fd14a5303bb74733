"""The `usage` domain: an agent reads what quota the providers have left, and can change nothing."""

from typing import TYPE_CHECKING, Any

from agentcode_usage import hookimpl

if TYPE_CHECKING:
    from agentcode_usage import Domain

INSTRUCTIONS = """\
Call usage_read before you start a long task or hand work to other agents. Its choice names the provider, and the \
account if there are several, that has the most room; it is null if none is known to have any. \
To judge a certain provider, or to choose among only some, go by these fields:
1. Room. Take those whose hasRoom is true. Send nothing to one whose hasRoom is false: its reason says why, \
and a window that is used up comes back at its resetsAt. \
Null, which every provider with status "error" has, means unknown, never unused: use such a provider only \
if none has room, and start with one small task.
2. Tightest window. Prefer the highest remainingPercent, which is what is left of the window in tightest. \
A full row with scope "model-family" rules out only that family of models. \
A provider that has room but no rows is prepaid: every request is paid from the balance in its credits.
3. Pace. If lastsUntilReset is false, the present pace uses a window up before it resets, at its runsOutAt: \
give that provider only short work.
4. Age. The reading is ageSeconds old and lacks whatever was spent since, so leave a wider margin on an old one. \
If stale is true, do not rely on its figures.
Those in notConfigured have no login here. \
Every percent is the share used. Readings are cached and cannot be forced: do not poll."""


@hookimpl
def mcp_domains() -> "list[Domain]":
    from agentcode_usage import Domain, Tool, ToolContext, ToolError

    def usage_read(context: ToolContext) -> dict[str, Any]:
        """Read each provider's quota: which to choose, room now, the tightest window, the pace and its age."""
        try:
            reader = context.quota
        except Exception as error:
            raise ToolError("Usage is unavailable.") from error
        try:
            return {"ok": True, "snapshot": reader.read_recent().without_absent()}
        except Exception as error:
            raise ToolError("Usage could not be read.") from error

    domain = Domain(
        id="usage",
        title="Usage",
        description="Read how much quota each provider has left.",
        instructions=INSTRUCTIONS,
        tools=[Tool(usage_read, title="Read provider quota", read_only=True)],
    )
    return [domain]
