"""Moonshot's balance. The reply names no currency, so it follows from the key's region."""

from collections.abc import Mapping

from agentcode_usage import Balance, Environment, QuotaError, QuotaProvider, Reading

from ..keys import Api, Key, api_source, find_key, host_of_region

GLOBAL, CHINA = "api.moonshot.ai", "api.moonshot.cn"
IDS = {"moonshotai": GLOBAL, "moonshotai-cn": CHINA}
CURRENCIES = {GLOBAL: "USD", CHINA: "CNY"}


def provider(environment: Environment, settings: Mapping[str, object]) -> QuotaProvider:
    host = host_of_region("moonshot", settings, {"global": GLOBAL, "china": CHINA})

    def find(environment: Environment) -> Key | None:
        return find_key(environment, opencode=IDS, pi=IDS, variables={"MOONSHOT_API_KEY": host})

    return QuotaProvider(
        name="moonshot",
        label="Moonshot",
        sources=[api_source("Moonshot API", find, _read)],
        login=lambda: find(environment),
    )


def _read(api: Api) -> Reading:
    reply = api.get("/v1/users/me/balance")
    if reply["status"].value is False or (reply["code"] and reply["code"].amount != 0):
        raise QuotaError("provider_error")
    # Its cash and vouchers are not added up, because a voucher can be spent while the cash is below zero.
    if (available := reply["data"]["available_balance"].signed_amount) is None:
        raise QuotaError("bad_reply")
    return Reading([], credits=Balance(available, CURRENCIES[api.key.host]))
