"""The `[prices]` tables of `config.toml`. They are read again when it changes, so a new price needs no restart."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from agentcode_usage.base.config import PriceOverride, load_config, parse_config
from agentcode_usage.base.errors import AgentcodeError, ConfigError, InputError, describe
from agentcode_usage.base.files import version_of, write_atomically
from agentcode_usage.history.prices.schedule import table_of


class Overrides:
    def __init__(self, file: Path, loaded: Mapping[str, PriceOverride]) -> None:
        self._file = file
        self._tables = loaded
        self._version: object = None

    def current(self) -> Mapping[str, PriceOverride]:
        """While the file has a mistake, these are the tables that were last read."""
        if (version := version_of(self._file)) != self._version:
            with suppress(ConfigError):
                self._tables = load_config(self._file).prices
            self._version = version
        return self._tables

    def set(self, model: str, rates: Mapping[str, Decimal]) -> None:
        """The rest of the file stays as it is, comments included."""
        try:
            text = self._file.read_text("utf-8-sig") if self._file.exists() else ""
            changed = _with_rates(text, model, rates)
            try:
                parse_config(changed)
            except ConfigError as error:
                raise InputError(f"{error}; nothing was changed, so edit {table_of(model)} in {self._file}") from None
            write_atomically(Path(os.path.realpath(self._file)), changed.encode())
        except (OSError, UnicodeError) as error:
            raise AgentcodeError(f"cannot change {self._file}: {describe(error)}") from None


def _with_rates(text: str, model: str, rates: Mapping[str, Decimal]) -> str:
    lines = "".join(f"{name} = {rate:f}\n" for name, rate in rates.items())
    header = "|".join(map(re.escape, (table_of(model), f"[prices.{model}]")))
    text = text if text.endswith("\n") or not text else f"{text}\n"
    table = re.search(rf"(?m)^[ \t]*(?:{header}).*\n(?P<body>(?:(?![ \t]*\[).*\n)*)", text)
    if not table:
        return "\n".join(filter(None, (text, f"{table_of(model)}\n{lines}")))
    others = re.sub(rf"(?m)^[ \t]*(?:{'|'.join(rates)})[ \t]*=.*\n", "", table["body"])
    return text[: table.start("body")] + lines + others + text[table.end() :]
