"""What a request costs: genai-prices' data, the user's overrides, and integer arithmetic."""
