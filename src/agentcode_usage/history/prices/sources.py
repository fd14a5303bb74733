"""Where price data comes from: the installed genai-prices, or a download that is newer."""

import builtins
from datetime import date
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any, Literal, cast

import msgspec
from msgspec import Struct

from agentcode_usage.history.prices.catalog import Provider, check


class PriceData(Struct):
    source: str
    providers: list[Provider]


class Download(Struct):
    """The file that `prices update` keeps."""

    format: Literal[1]
    day: date
    replaces: str
    """The release of genai-prices that was installed. Another one may be newer than this download."""
    providers: list[Provider]


def load(bundled: Path, downloaded: Path) -> PriceData:
    release = release_of(bundled)
    remark = ""
    try:
        download = msgspec.json.decode(downloaded.read_bytes(), type=Download)
        if download.replaces == release:
            check(download.providers)
            return PriceData(f"genai-prices data downloaded {download.day}", download.providers)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError):
        remark = " (the downloaded prices are unreadable; run `prices update`)"
    return PriceData(release + remark, _run_bundled(bundled))


def release_of(bundled: Path) -> str:
    # The folder's name says it, and importlib.metadata is slow to import.
    versions = [folder.stem.partition("-")[2] for folder in bundled.parents[1].glob("genai_prices-*.dist-info")]
    return " ".join(["genai-prices", *sorted(versions)])


def _run_bundled(path: Path) -> list[Provider]:
    """Read `genai_prices.data` without importing its package, which would load pydantic and an HTTP client.

    The module is generated, and only calls the classes of `.types` with keywords. With `dict` standing in for
    each class, it builds the published JSON.
    """
    code = cast(CodeType, SourceFileLoader("data", str(path)).get_code("data"))
    stand_ins: dict[str, Any] = {name: dict for name in code.co_names if name[0].isupper() and name != "Decimal"}
    stand_ins |= {"ClauseOr": lambda or_: {"or": or_}, "ClauseAnd": lambda and_: {"and": and_}}

    def import_(name: str, _globals: object, _locals: object, _names: object, level: int) -> object:
        return SimpleNamespace(**stand_ins) if level else __import__(name)

    module: dict[str, Any] = {"__builtins__": vars(builtins) | {"__import__": import_}}
    exec(code, module)
    return msgspec.convert(module["providers"], list[Provider])
