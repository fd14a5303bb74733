"""What is left: the readings of each provider's limits."""
