"""Seeded writers of logs shaped like the real programs', which know the true totals of what they wrote."""

from agentcode_usage.testing.histories.claude import ClaudeSession
from agentcode_usage.testing.histories.codex import CodexSession, LegacyCodexSession
from agentcode_usage.testing.histories.goose import GooseSession
from agentcode_usage.testing.histories.history import History, Shape
from agentcode_usage.testing.histories.pi import PiSession
from agentcode_usage.testing.histories.pi_durable import PiDurableSession
from agentcode_usage.testing.histories.session import Plan, Session, Totals

__all__ = [
    "ClaudeSession",
    "CodexSession",
    "GooseSession",
    "History",
    "LegacyCodexSession",
    "PiDurableSession",
    "PiSession",
    "Plan",
    "Session",
    "Shape",
    "Totals",
]
