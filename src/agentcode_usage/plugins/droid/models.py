"""Finds the model behind the label that Droid logs for a custom one."""

import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from agentcode_usage import decode_json

_LABEL = re.compile(r"custom:(.*?)(?:-(\d+))?")


class CustomModel(Struct, rename="camel"):
    """Its other fields, the API key among them, are never decoded."""

    model: str
    id: str | None = None
    display_name: str | None = None

    @property
    def label_name(self) -> str:
        return "-".join((self.display_name or self.model).split())


class Settings(Struct, rename="camel"):
    custom_models: list[CustomModel] = []


def model_behind(label: str | None, session_file: Path) -> str | None:
    """A label is `custom:NAME-INDEX`. The index is trusted only with the name, since the list may have been edited."""
    if not label or not (parts := _LABEL.fullmatch(label)):
        return label
    models = _custom_models(session_file)
    named = [each for each in models if each.label_name == parts[1]]
    index = int(parts[2] or 0)
    candidates = (
        [each for each in models if each.id == label]
        or [each for each in models[index : index + 1] if each in named]
        or named
        or [each for each in models if label == f"custom:{each.model}"]
    )
    names = {each.model for each in candidates}
    return names.pop() if len(names) == 1 else None


def _custom_models(session_file: Path) -> list[CustomModel]:
    for sessions in session_file.parents:
        if sessions.name == "sessions" and (settings := sessions.with_name("settings.json")).is_file():
            with suppress(OSError, ValueError):  # The model is then unknown, which the report says.
                return decode_json(settings.read_bytes(), Settings).custom_models
    return []
