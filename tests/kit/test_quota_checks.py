import uuid
from types import SimpleNamespace

import pytest

from agentcode_usage import (
    Balance,
    LoginFolder,
    QuotaError,
    QuotaProvider,
    QuotaSource,
    Reading,
    Window,
    hookimpl,
    percent_of,
)
from agentcode_usage.testing import ContractError, check_quota


def acme(
    key_of=lambda variables: variables.get("KEY"),
    login=lambda key: key,
    percent=lambda reply: percent_of(reply["used"].number, reply["limit"].number),
    reading=lambda percent: Reading([Window(percent)]),
    without_key=lambda: QuotaError("not_configured"),
    **fields,
):
    def quota(environment):
        key = key_of(environment.variables)

        def read(probe):
            if not key:
                raise without_key()
            return reading(percent(probe.get("https://acme.example/quota", {"Authorization": key})))

        sources = [QuotaSource("API", read)]
        return QuotaProvider(name="acme", label="Acme", sources=sources, login=lambda: login(key), **fields)

    return {"acme": SimpleNamespace(quota=hookimpl(quota))}


def check(plugins):
    return check_quota(plugins, env={"KEY": "made-up"}, reply={"used": 1, "limit": 4})


def test_a_sound_provider_passes_without_a_request_being_sent():
    assert [window.percent for window in check(acme()).windows] == [25]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"key_of": lambda variables: variables["KEY"]}, "gave no provider.*KeyError.*Fix: .*in a source"),
        ({"without_key": lambda: RuntimeError("no key")}, "Without a login.*RuntimeError.*Fix: .*QuotaError"),
        ({"login_folder": LoginFolder("ACME_HOME", "~/.acme")}, "ACME_HOME set to an empty folder.*`overrides`"),
        ({"pays_for": lambda route: route.model[0] == "a"}, "`pays_for` of acme failed with IndexError"),
        ({"login": lambda key: key.strip()}, "`login` of acme failed"),
        ({"login": lambda key: uuid.uuid4().hex}, "changes from call to call"),
        ({"login": lambda key: "acme"}, "KEY changes what is sent, but not `login`"),
        ({"percent": lambda reply: 100 * reply["used"].number / 4}, r"With reply\['used'\] = None.*TypeError"),
        (
            {"percent": lambda reply: 25 / (reply["limit"].number if reply.value.get("limit") == 0 else 1)},
            "ZeroDivision",
        ),
        ({"percent": lambda reply: percent_of(reply["used"].number or 0, 4)}, "made up a percentage.*never zero"),
        ({"percent": lambda reply: reply["percnet"].number}, "No source of acme gave a window with a percentage"),
        ({"reading": lambda percent: {"percent": percent}}, "With the sample.*`windows`.*Fix: Return a `Reading`"),
    ],
)
def test_a_fault_is_named_with_its_fix(fault, message):
    with pytest.raises(ContractError, match=f"(?s){message}"):
        check(acme(**fault))


def test_a_balance_is_a_reading_but_must_not_be_made_up():
    def prepaid(amount):
        return acme(percent=amount, reading=lambda amount: Reading([], credits=Balance(amount, "USD")))

    assert check(prepaid(lambda reply: reply["limit"].signed_amount)).credits == Balance(4, "USD")
    with pytest.raises(ContractError, match="made up a percentage or a balance"):
        check(prepaid(lambda reply: reply["limit"].signed_amount or 0))


def test_a_hook_that_gives_nothing_fails():
    with pytest.raises(ContractError, match="gave no provider"):
        check({"acme": SimpleNamespace(quota=hookimpl(lambda: None))})
