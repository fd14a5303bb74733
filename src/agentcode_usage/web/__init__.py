"""The owner's pages, as an ASGI app: Usage, Quota, Agents and Settings, each also as JSON."""

from agentcode_usage.web.app import PagesApp

__all__ = ["PagesApp"]
