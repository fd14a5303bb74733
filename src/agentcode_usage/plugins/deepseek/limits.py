"""DeepSeek's balance, which may be held in several currencies."""

from agentcode_usage import Balance, Environment, QuotaError, QuotaProvider, Reading

from ..keys import Api, Key, api_source, find_key

HOST = "api.deepseek.com"
IDS = {"deepseek": HOST}


def provider(environment: Environment) -> QuotaProvider:
    return QuotaProvider(
        name="deepseek",
        label="DeepSeek",
        sources=[api_source("DeepSeek API", _key, _read)],
        login=lambda: _key(environment),
    )


def _key(environment: Environment) -> Key | None:
    return find_key(environment, opencode=IDS, pi=IDS, variables={"DEEPSEEK_API_KEY": HOST})


def _read(api: Api) -> Reading:
    reply = api.get("/user/balance")
    if not reply.has("is_available", "balance_infos"):
        raise QuotaError("bad_reply")
    entries = reply["balance_infos"].objects
    balances = [Balance(entry["total_balance"].signed_amount, entry["currency"].text) for entry in entries]
    # Currencies are never added. A funded one is shown before an empty one, and dollars before another.
    funded = sorted((each for each in balances if (each.amount or 0) > 0), key=lambda each: each.currency != "USD")
    is_available = reply["is_available"].value
    return Reading(
        [],
        credits=next(iter(funded or balances), None),
        allowed=is_available is True,
        blocked=is_available is False,
        blocked_by="credits",
    )
