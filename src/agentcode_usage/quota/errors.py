"""Why a provider gave no reading: a closed set of kinds, each with fixed text that is safe to show an agent."""

from typing import Literal

from agentcode_usage.base.errors import AgentcodeError
from agentcode_usage.quota.json_value import Json

QuotaErrorKind = Literal[
    "not_configured",
    "credentials_unreadable",
    "login_expired",
    "missing_scope",
    "auth_rejected",
    "rate_limited",
    "no_quota",
    "no_data",
    "provider_error",
    "bad_reply",
    "network",
]

MESSAGES: dict[QuotaErrorKind, str] = {
    "not_configured": "No login was found. Log in with the provider's own program, or switch this provider off.",
    "credentials_unreadable": "The login could not be read. Unlock its store, check its permissions, or log in again.",
    "login_expired": "The login has expired. Start the provider's own program once to renew it.",
    "missing_scope": "This login is not allowed to read quota. Log in interactively with the provider's own program.",
    "auth_rejected": "The provider rejected the login. Log in again.",
    "rate_limited": "The provider limits how often quota may be read. Wait: it is asked again once it allows that.",
    "no_quota": "This login has no metered plan, as with an API key. Log in with a subscription to see quota.",
    "no_data": "There is no reading yet. Use the provider's own program once, in a new session, then ask again.",
    "provider_error": "The provider or its plugin failed. Try again later; if it lasts, check the installed plugins.",
    "bad_reply": "The provider's reply was not understood. Try again later; if it lasts, upgrade the plugin.",
    "network": "The provider could not be reached in time. Check the connection and try again.",
}
_NO_QUOTA_MESSAGES = {
    "unmetered": "The provider reports no limit for this login. See its own site for your use, or switch it off here.",
    "unlimited": "This login has unlimited credits, so there is no limit to read. You can switch this provider off.",
    "gateway": (
        "The key is set up for another address, such as a gateway, so it was not sent. If it is the provider's own, "
        "set `base_url` under [quota.NAME] in config.toml to the provider's address."
    ),
}


class QuotaError(AgentcodeError):
    """What a source raises. It takes no text, so it cannot leak a path, a token or a reply."""

    def __init__(
        self,
        kind: QuotaErrorKind,
        *,
        retry_after: float | None = None,
        status: int | None = None,
        reply: Json | None = None,
        reason: Literal["unmetered", "unlimited", "gateway"] | None = None,
    ) -> None:
        """`retry_after` is in seconds. A source may use a refusal's `status` and `reply` to pick a better kind.

        `reason` is for `no_quota`, where getting a subscription would be the wrong advice.
        """
        self.fixed_text = _NO_QUOTA_MESSAGES[reason] if reason else MESSAGES[kind]
        super().__init__(self.fixed_text)
        self.kind = kind
        self.retry_after = retry_after
        self.status = status
        self.reply = reply


class LocalError(QuotaError):
    """A fault in this process, such as a wrong proxy variable. The host writes its text, which must be safe to show."""

    def __init__(self, kind: QuotaErrorKind, text: str) -> None:
        super().__init__(kind)
        self.fixed_text, self.args = text, (text,)
