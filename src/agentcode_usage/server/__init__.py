"""MCP for a host's agents: in process, on stdio, or as an ASGI app."""

from agentcode_usage.server.app import McpApp
from agentcode_usage.server.handlers import mcp_result, mcp_tool, server_for
from agentcode_usage.server.host_check import LOOPBACK, HostCheck
from agentcode_usage.server.stdio import serve_stdio

__all__ = ["LOOPBACK", "HostCheck", "McpApp", "mcp_result", "mcp_tool", "serve_stdio", "server_for"]
