"""Seeded writers of logs shaped like the real programs', which know the true totals of what they wrote."""

from agentcode_usage.demo.histories.claude import ClaudeSession
from agentcode_usage.demo.histories.codex import CodexSession, LegacyCodexSession
from agentcode_usage.demo.histories.goose import GooseSession
from agentcode_usage.demo.histories.history import History, Shape
from agentcode_usage.demo.histories.pi import PiSession
from agentcode_usage.demo.histories.pi_durable import PiDurableSession
from agentcode_usage.demo.histories.session import Plan, Session, Totals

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
