from agentcode_usage.history.scan.discovery import Place, discover

survey = discover
__all__ = ["Place", "survey"]
