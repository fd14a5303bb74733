"""Adapters for agent frameworks that call a model in the host's own process. Each needs its extra."""
