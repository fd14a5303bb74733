"""Errors whose text is meant for the user."""

import threading

from agentcode_usage.base.text import printable


class AgentcodeError(Exception):
    """The base of every error this package raises on purpose."""


class InputError(AgentcodeError, ValueError):
    """A wrong argument or file. The command exits with 2."""


class ConfigError(InputError):
    """`config.toml` cannot be used."""


class StoreError(AgentcodeError):
    """A database cannot be opened, read or written. What it held is untouched."""


class StoreNotWritableError(StoreError):
    """The disk is full or read-only."""


class Cancelled(AgentcodeError):
    """The caller set its `cancel` event."""


def check_cancelled(cancel: threading.Event | None) -> None:
    if cancel and cancel.is_set():
        raise Cancelled("the scan was cancelled; the next one goes on from here")


def describe(error: BaseException) -> str:
    """One line for the owner. Never show it to an agent: it can hold paths and secrets."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    text = printable(" ".join(str(error).split()))
    return text if isinstance(error, AgentcodeError) else f"{type(error).__name__}: {text}".removesuffix(": ")


def log_kind_only(what: str, error: BaseException) -> None:
    """The default error hook. It leaves the text out, since on stdio the agent's harness reads standard error."""
    import logging

    logging.getLogger("agentcode_usage").warning("%s: %s", what, type(error).__name__)
