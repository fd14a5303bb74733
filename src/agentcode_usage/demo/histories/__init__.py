"""Seeded writers of logs shaped like the real programs', which know the true totals of what they wrote."""

from agentcode_usage.demo.histories.claude import ClaudeSession as ClaudeSession
from agentcode_usage.demo.histories.codex import CodexSession as CodexSession, LegacyCodexSession as LegacyCodexSession
from agentcode_usage.demo.histories.goose import GooseSession as GooseSession
from agentcode_usage.demo.histories.history import History as History, Shape as Shape
from agentcode_usage.demo.histories.pi import PiDurableSession as PiDurableSession, PiSession as PiSession
from agentcode_usage.demo.histories.session import Plan as Plan, Session as Session, Totals as Totals
