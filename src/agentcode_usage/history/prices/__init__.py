"""What a request costs: genai-prices' data, the user's overrides, and integer arithmetic."""

from agentcode_usage.history.prices.book import PriceBook
from agentcode_usage.history.prices.schedule import Rate, Schedule, Tariff

__all__ = ["PriceBook", "Rate", "Schedule", "Tariff"]
