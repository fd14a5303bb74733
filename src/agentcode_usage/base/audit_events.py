"""The types of audit events. They stand apart so that the command can list them without importing pydantic."""

from typing import Literal

EventType = Literal[
    "allowed",
    "refused",
    "succeeded",
    "failed",
    "interrupted",
    "added",
    "revoked",
    "linked",
    "unlinked",
    "claimed",
    "changed",
]
