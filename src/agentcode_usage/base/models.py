"""The base of the pydantic models that agents and settings pages exchange."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from agentcode_usage.base.results import to_json_types


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def to_dict(self) -> dict[str, Any]:
        """The result in types that `json.dumps` takes."""
        fields: dict[str, Any] = to_json_types(self)
        return fields
