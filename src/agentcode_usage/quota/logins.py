"""Lists a provider's logins: the one that the environment uses, and one for each `[accounts.NAME]` of its plugin."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from agentcode_usage.base.environment import Environment
from agentcode_usage.quota.errors import LocalError
from agentcode_usage.quota.provider import QuotaProvider

_NO_FOLDERS = "This provider cannot read the login in an account's folder. Ask without the account, where it is in use."
_NO_SUCH_FOLDER = "The account's folder does not exist. Correct its `path` in config.toml, or log in there."
_LIST = "{} takes one folder, not a list. Name each folder as an [accounts.NAME] in config.toml."


class Login(Struct, frozen=True, kw_only=True):
    plugin: str
    provider: QuotaProvider
    """As the plugin's hook describes it in `environment`."""
    environment: Environment
    account: str | None = None
    is_current: bool = True
    """The host's own environment uses this login."""
    logs_account: str | None = None
    """The account that its requests are reported under. A variable may replace the login, but not the folder."""
    error: LocalError | None = None

    def is_in(self, folder: Path) -> bool:
        login_folder = None if self.error else self.provider.login_folder
        return login_folder is not None and login_folder.is_selected(folder, self.environment)


def list_logins(
    current: Login, accounts: Mapping[str, Path], describe_in: Callable[[Environment], QuotaProvider | LocalError]
) -> list[Login]:
    """The current login comes first. `describe_in` calls the plugin's hook in another environment."""
    folder, environment = current.provider.login_folder, current.environment

    def login_of(account: str, path: Path) -> Login:
        login = replace(current, account=account, logs_account=account, is_current=False)
        if folder is None:
            return replace(login, error=LocalError("no_data", _NO_FOLDERS))
        if not os.path.isdir(path):  # the harness's program would make it
            return replace(login, error=LocalError("not_configured", _NO_SUCH_FOLDER))
        found = describe_in(other := folder.select(path, environment))
        if isinstance(found, LocalError):
            return replace(login, error=found)
        return replace(login, provider=found, environment=other)

    if folder:
        name = next((name for name, path in accounts.items() if folder.is_selected(path, environment)), None)
        is_replaced = any(environment.variables.get(variable) for variable in folder.overrides)
        current = replace(current, account=None if is_replaced else name, logs_account=name)
    others = [login_of(name, path) for name, path in accounts.items() if name != current.account]
    if folder and not is_replaced and _names_a_list(environment, folder.variable):
        current = replace(current, error=LocalError("credentials_unreadable", _LIST.format(folder.variable)))
    return [current, *others]


def _names_a_list(environment: Environment, variable: str) -> bool:
    path = environment.path(variable)
    return path is not None and "," in environment.variables[variable] and not os.path.exists(path)


def login_of_log(logins: list[Login], log: str | None) -> Login:
    """The login of the nearest folder above a session's log, or else the current one."""
    above = Path(log).parents if log and len(logins) > 1 else ()
    return next((login for folder in above for login in logins if login.is_in(folder)), logins[0])
