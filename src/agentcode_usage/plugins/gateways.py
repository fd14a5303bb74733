"""Finds out whether a key was set up for another address than its provider's, such as a gateway's."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from agentcode_usage import Environment, Json

_KEY_VARIABLE = re.compile(r"(.+)_(?:API_KEY|AUTH_TOKEN)")
_ADDRESS_SUFFIXES = ("BASE_URL", "API_BASE", "API_BASE_URL", "API_URL", "API_HOST")
_SAME_PROVIDER = {"minimaxi.com": "minimax.cn", "githubcopilot.com": "github.com"}

_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")


def names_other_address(environment: Environment, settings: Json, host: str) -> bool:
    """Whether a provider's settings, or a stored login, have a base URL outside the domain of `host`."""
    return any(
        _is_elsewhere(re.sub(r"\{env:(\w+)\}", lambda name: environment.variables.get(name[1], ""), text), host)
        for name, text in _texts(settings)
        if name in ("baseurl", "base_url") or (name in ("api", "url") and "://" in text)
    )


def is_redirected(environment: Environment, harness: str, id: str, host: str) -> bool:
    """Whether OpenCode's or Pi's settings send the requests of that provider to another address."""
    providers = _opencode_providers(environment) if harness == "opencode" else _pi_providers(environment)
    return any(names_other_address(environment, settings, host) for name, settings in providers if name == id)


def is_variable_redirected(environment: Environment, variable: str, ids: Collection[str], host: str) -> bool:
    """Whether the key in a variable goes to another address. `ids` are the providers that use it by default."""
    variables, key = environment.variables, environment.variables.get(variable, "").strip()
    # The same key may also be in the variable of another program, such as ANTHROPIC_AUTH_TOKEN.
    holders = (_KEY_VARIABLE.fullmatch(name) for name, value in variables.items() if value.strip() == key)
    prefixes = {prefix for each in holders if each for prefix in (each[1], each[1].partition("_")[0])}
    if any(_is_elsewhere(variables.get(f"{each}_{end}", ""), host) for each in prefixes for end in _ADDRESS_SUFFIXES):
        return True
    for id, settings in (*_opencode_providers(environment), *_pi_providers(environment)):
        own_keys = [text for name, text in _texts(settings) if name == "apikey"]
        uses_it = any(variable in text or text == key for text in own_keys) if own_keys else id in ids
        if uses_it and names_other_address(environment, settings, host):
            return True
    return False


def pi_folder(environment: Environment) -> Path:
    return environment.path("PI_CODING_AGENT_DIR") or environment.home / ".pi/agent"


def _opencode_providers(environment: Environment) -> Iterator[tuple[str, Json]]:
    folders = [environment.xdg_config / "opencode", environment.home / ".opencode"]
    folders += filter(None, [environment.path("OPENCODE_CONFIG_DIR")])
    files = [folder / name for folder in folders for name in ("config.json", "opencode.json", "opencode.jsonc")]
    files += filter(None, [environment.path("OPENCODE_CONFIG")])
    files += _opencode_project_files()
    for text in (*map(_text_of, files), environment.variables.get("OPENCODE_CONFIG_CONTENT", "")):
        yield from _providers_in(text)


def _opencode_project_files() -> list[Path]:
    """A project's settings can only hold a key back, so those of an untrusted one are safe to read."""
    try:
        here = Path.cwd()
    except OSError:  # the directory was deleted
        return []
    names = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
    return [folder / name for folder in (here, *here.parents) for name in names]


def _pi_providers(environment: Environment) -> Iterator[tuple[str, Json]]:
    return _providers_in(_text_of(pi_folder(environment) / "models.json"))


def _text_of(file: Path) -> str:
    with suppress(OSError):
        return file.read_text("utf-8-sig", "replace") if file.is_file() else ""
    return ""


def _providers_in(text: str) -> Iterator[tuple[str, Json]]:
    """Both programs allow comments, and a comma after the last item."""
    settings = Json.parse(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)))
    return (each for table in ("provider", "providers") for each in settings[table].members.items())


def _texts(settings: Json) -> Iterator[tuple[str, str]]:
    """Every string at any depth, with the name of its field in lower case."""
    for name, value in settings.members.items():
        if value.text:
            yield name.lower(), value.text
        for inner in (value, *value.objects):
            yield from _texts(inner)


def _is_elsewhere(address: str, host: str) -> bool:
    if not (address := address.strip()):
        return False
    with suppress(ValueError):
        return _domain(urlsplit(address if "://" in address else f"//{address}").hostname or "") != _domain(host)
    return True


def _domain(host: str) -> str:
    domain = ".".join(host.split(".")[-2:])
    return _SAME_PROVIDER.get(domain, domain)
