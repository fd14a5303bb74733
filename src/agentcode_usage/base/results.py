"""The one way from a result to JSON."""

from typing import Any

import msgspec
from msgspec import Struct

SCHEMA_VERSION = 1


def _plain(value: Any) -> object:
    return value.model_dump() if hasattr(value, "model_dump") else str(value)


encode_json = msgspec.json.Encoder(decimal_format="number", enc_hook=_plain).encode
"""Money becomes a number, an instant RFC 3339 text, and a path text."""


def to_json_types(value: object) -> Any:
    return msgspec.json.decode(encode_json(value))


class Result(Struct):
    def to_dict(self) -> dict[str, Any]:
        """The result in types that `json.dumps` takes."""
        fields: dict[str, Any] = to_json_types(self._json_fields())
        return fields

    def _json_fields(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)
